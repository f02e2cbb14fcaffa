package gpufault_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwarden/gpuwarden/gpufault"
)

func xids(codes ...int) []gpufault.Fault {
	var faults []gpufault.Fault
	for _, code := range codes {
		faults = append(faults, gpufault.Fault{Code: code})
	}
	return faults
}

func TestClassify(t *testing.T) {
	const (
		lost      = "[gpu-health] [CRITICAL] Xid 79 (GPU has fallen off the bus)."
		pageFault = "[gpu-health] [USER] Xid 31 (GPU memory page fault)."
	)
	xid79 := &gpufault.Fault{Kind: gpufault.Xid, Code: 79, Name: "GPU has fallen off the bus", Severity: critical}
	xid31 := &gpufault.Fault{Kind: gpufault.Xid, Code: 31, Name: "GPU memory page fault", Severity: user}
	xid92 := &gpufault.Fault{Kind: gpufault.Xid, Code: 92, Name: "High single-bit ECC error rate", Severity: warn}
	lowered := &gpufault.Fault{Kind: gpufault.Xid, Code: 79, Name: xid79.Name, Severity: warn}
	failure := func(kind gpufault.FailureKind, code string, retryable bool, message string, fault *gpufault.Fault) gpufault.Failure {
		return gpufault.Failure{Kind: kind, Code: code, Retryable: retryable, Message: message, Fault: fault}
	}
	exit1, oom := failure("USER", "Error", true, "m", nil), failure("USER", "OOMKilled", false, "m", nil)

	for name, tc := range map[string]struct {
		base   gpufault.Failure
		faults []gpufault.Fault
		want   gpufault.Failure
	}{
		"no fault changes nothing":                   {oom, nil, oom},
		"the first hardware fault decides":           {exit1, xids(31, 79, 48), failure("SYSTEM", "GpuFallenOffBus", true, lost+" m", xid79)},
		"hardware overrides a permanent failure":     {oom, xids(79), failure("SYSTEM", "GpuFallenOffBus", true, lost+" m", xid79)},
		"a user fault claims a generic failure":      {failure("SYSTEM", "Interrupted", true, "m", nil), xids(31), failure("USER", "GpuXidError", true, pageFault+" m", xid31)},
		"a user fault leaves a node shutdown":        {failure("SYSTEM", "NodeShutdown", true, "m", nil), xids(31), failure("SYSTEM", "NodeShutdown", true, pageFault+" m", xid31)},
		"the first user fault outranks warnings":     {oom, xids(92, 31, 13), failure("USER", "OOMKilled", false, pageFault+" m", xid31)},
		"the first warning is only attached":         {oom, xids(92, 68), failure("USER", "OOMKilled", false, "m", xid92)},
		"a lowered fault is only a warning":          {exit1, []gpufault.Fault{*lowered}, failure("USER", "Error", true, "m", lowered)},
		"an empty message leaves the sentence alone": {gpufault.Failure{}, xids(31), failure("USER", "GpuXidError", false, pageFault, xid31)},
		"an SXid is an NVLink error": {exit1, []gpufault.Fault{{Kind: gpufault.SXid, Code: 79, PCI: "p"}}, failure(
			"SYSTEM", "GpuNvlinkError", true, "[gpu-health] [CRITICAL] SXid 79 on NVSwitch p. m",
			&gpufault.Fault{Kind: gpufault.SXid, Code: 79, Name: "SXid 79", Severity: critical, PCI: "p"})},
	} {
		t.Run(name, func(t *testing.T) { same(t, "Classify()", tc.want, gpufault.Classify(tc.base, tc.faults)) })
	}
}

func TestUserFaultReplacesOnlyGenericCodes(t *testing.T) {
	codeFor := func(base string) string { return gpufault.Classify(gpufault.Failure{Code: base}, xids(13)).Code }
	for _, generic := range []string{
		"", "Unknown", "UnknownError", "Error", "Interrupted", "ContainerFailed", "0", "137", "ExitCode1", "exit code 2", "EXIT_CODE-9",
	} {
		same(t, "code for "+generic, "GpuXidError", codeFor(generic))
	}
	for _, specific := range []string{
		"-1", "exit 1", "code 1", "ExitCode", "ExitCode:1", "exit  code 1", "137\n", " 137", "\u0661", "error", "OOMKilled", "NodeShutdown", "Evicted",
	} {
		same(t, "code for "+specific, specific, codeFor(specific))
	}
}

func anyFailure(t *rapid.T) gpufault.Failure {
	f := gpufault.Failure{
		Kind:        rapid.SampledFrom([]gpufault.FailureKind{"", gpufault.User, gpufault.System}).Draw(t, "kind"),
		Code:        rapid.SampledFrom([]string{"", "Error", "137", "OOMKilled", "NodeShutdown"}).Draw(t, "code"),
		Retryable:   rapid.Bool().Draw(t, "retryable"),
		Message:     rapid.String().Draw(t, "message"),
		ErrorURI:    rapid.String().Draw(t, "uri"),
		Worker:      rapid.String().Draw(t, "worker"),
		Recoverable: rapid.Bool().Draw(t, "recoverable"),
	}
	if rapid.Bool().Draw(t, "timed") {
		f.Timestamp = time.Unix(0, rapid.Int64Min(0).Draw(t, "time"))
	}
	return f
}

func TestClassifyPreserves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, faults := anyFailure(t), rapid.SliceOfN(rapid.Custom(anyFault), 1, 4).Draw(t, "faults")
		var before []gpufault.Fault
		for _, f := range faults {
			before = append(before, f.WithDefaults())
		}
		has := func(s gpufault.Severity) bool {
			return slices.ContainsFunc(faults, func(f gpufault.Fault) bool { return f.Severity == s })
		}

		got := gpufault.Classify(base, faults)
		want := base
		want.Fault = got.Fault
		switch {
		case has(critical):
			want.Kind, want.Code, want.Retryable, want.Message = gpufault.System, got.Code, true, got.Message
		case has(user) && (base.Code == "OOMKilled" || base.Code == "NodeShutdown"):
			want.Message = got.Message
		case has(user):
			want.Kind, want.Code, want.Message = gpufault.User, "GpuXidError", got.Message
		}
		same(t, "Classify()", want, got)
		if !strings.HasSuffix(got.Message, base.Message) {
			t.Errorf("message %q lost the base's %q", got.Message, base.Message)
		}
		if got.Fault.GPUIndex != nil {
			*got.Fault.GPUIndex++
		}
		same(t, "the input, after the verdict was changed", before, faults)
	})
}
