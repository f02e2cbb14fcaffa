package limits_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// A bad config stops a daemon before it reaches the cluster, so it frees nothing.
func TestConfigFile(t *testing.T) {
	const (
		limit  = 128 << 10
		header = "apiVersion: gpuwarden.io/v1alpha1\nkind: Config\n"
		// accepted is the next thing to go wrong, as the kubeconfig is missing.
		accepted = "no-kubeconfig"
	)
	rulesets := func(n int) string {
		return header + "rulesets: [" + numbered("{name: r%d, match: 'true', cordon: true}", n) + "]\n"
	}
	for name, tc := range map[string]struct{ content, want string }{
		"at the limits":          {padded(rulesets(256), "#", limit), accepted},
		"a byte more":            {padded(header, "#", limit+1), "larger than 128 KiB"},
		"an item more":           {rulesets(257), "at most 256 items"},
		"the most nodes":         {header + "rulesets: {" + strings.Repeat("a,", limit/2-100) + "}", "at most 256 items"},
		"the longest expression": {header + "rulesets: [{name: a, cordon: true, match: " + strings.Repeat("1 == 1 && ", 6400) + "true}]", accepted},
		"deep nesting":           {header + "rulesets: " + strings.Repeat("[", limit/2), "not valid YAML"},
		"a long expression, many times": {
			header + "rulesets: [{name: a, cordon: true, match: &m '" + strings.Repeat("1 == 1 && ", 6400) + "true'}," + numbered("{name: r%d, match: *m, cordon: true}", 255) + "]",
			"at most 64 KiB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, dir := scenario.New(t), t.TempDir()
			s.Must(os.WriteFile(filepath.Join(dir, "config"), []byte(tc.content), 0o600))
			// The process is too brief to meter, so the kernel holds it to the chart's
			// memory. The race detector reserves more than any limit would allow.
			caps := fmt.Sprintf("ulimit -t %.0f", agentAllowance.scaled(t).cpuSeconds)
			if !raced(t) {
				caps += " && ulimit -d 131072"
			}
			agent := exec.CommandContext(t.Context(), "sh", "-c", caps+` && exec "$0" "$@"`,
				os.Getenv(cluster.EnvBinary), "agent", "--node-name=n", "--config=config", "--kubeconfig="+accepted)
			agent.Dir = dir
			if output, err := agent.CombinedOutput(); err == nil || !strings.Contains(string(output), tc.want) {
				t.Errorf("the agent ended with %v, want %q in:\n%.1000s", err, tc.want, output)
			}
		})
	}
}
