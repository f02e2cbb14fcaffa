package envelope

import "testing"

func TestSub(t *testing.T) {
	for name, tc := range map[string]struct{ later, earlier, want string }{
		"zones are applied":                      {"2026-03-03T10:00:00Z", "2026-03-03T11:00:00+02:00", "1h0m0s"},
		"a syslog date is read as local time":    {"Mar  3 11:00:05", "2026-03-03T11:00:00+02:00", "5s"},
		"January follows December":               {"Jan  1 00:00:10", "Dec 31 23:59:50", "20s"},
		"uptime refines whole seconds":           {"Mar  3 11:00:01 [ 5.25]", "Mar  3 11:00:00 [ 5.0]", "250ms"},
		"dates outrank the uptimes of two boots": {"Mar  4 11:00:00 [ 5.0]", "Mar  3 11:00:00 [ 9.0]", "24h0m0s"},
		"a date and an uptime do not compare":    {"Mar  3 11:00:00", "[ 5.0]", ""},
	} {
		got := ""
		if d, ok := readPrefix(tc.later).Stamp.Sub(readPrefix(tc.earlier).Stamp); ok {
			got = d.String()
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
