package main

import "testing"

func TestItRunsOnlyAsTheInitOfAMarkedKernel(t *testing.T) {
	for name, tc := range map[string]struct {
		pid     int
		cmdline string
		want    bool
	}{
		"the test's machine":      {1, "quiet " + marker + "\n", true},
		"another process there":   {2, marker, false},
		"the init of a container": {1, "root=/dev/vda1 quiet\n", false},
		"a word that only has it": {1, "no" + marker, false},
		"an unknown command line": {1, "", false},
	} {
		if err := mayRun(tc.pid, tc.cmdline); (err == nil) != tc.want {
			t.Errorf("%s: mayRun() = %v", name, err)
		}
	}
}
