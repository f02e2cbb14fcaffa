// Package compat_test keeps gpuwarden compatible with its releases: what they
// offered still exists, and what they stored still opens.
package compat_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

var update = flag.Bool("update", false, "record additions in testdata/baseline")

func TestMain(m *testing.M) {
	scenario.Main(m, func(_ context.Context, w *scenario.World) error {
		return errors.Join(w.InstallCRDs(cluster.Root("charts", "gpuwarden", "crds")), w.InstallCertifications())
	})
}

func TestBaseline(t *testing.T) {
	for name, present := range map[string]func(*testing.T) surface{
		"go": publicPackages, "crds": customResources, "chart": chartValues,
		"commands": commands, "config": configKeys, "output": jsonOutput, "metrics": metrics,
	} {
		t.Run(name, func(t *testing.T) {
			if err := check(baseline(name), present(t), *update); err != nil {
				t.Error(err)
			}
		})
	}
}

func baseline(name string) string { return filepath.Join("testdata", "baseline", name+".txt") }

// check compares a surface with its baseline, and records it only if it breaks nothing.
func check(path string, present surface, record bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if found := parse(string(text)).breaks(present); len(found) > 0 {
		return fmt.Errorf("this breaks users of an earlier release, as %s has it:\n  %s\nKeep the old beside the new; see Compatibility in CONTRIBUTING.md",
			path, strings.Join(found, "\n  "))
	}
	if record {
		return os.WriteFile(path, []byte(present.String()), 0o600)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}
