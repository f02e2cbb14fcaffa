package cli

import "testing"

func TestScan(t *testing.T) { runScripts(t, "testdata/scan") }
