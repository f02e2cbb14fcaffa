package gpufault_test

import (
	"testing"

	"github.com/gpuwarden/gpuwarden/gpufault"
)

func TestSpend(t *testing.T) {
	type budget = gpufault.Budget
	for name, tc := range map[string]struct {
		kind           gpufault.FailureKind
		permanent      bool
		before, after  budget
		code           string
		stillRetryable bool
	}{
		"a user failure spends a retry":         {gpufault.User, false, gpufault.NewBudget(1), budget{System: 30}, "C", true},
		"an unknown kind is the user's":         {"", false, gpufault.NewBudget(1), budget{System: 30}, "C", true},
		"with none left it is permanent":        {gpufault.User, false, gpufault.NewBudget(0), budget{System: 30}, "C", false},
		"a system failure spends no user retry": {gpufault.System, false, gpufault.NewBudget(1), budget{User: 1, System: 29}, "C", true},
		"the last system retry is granted":      {gpufault.System, false, budget{System: 1}, budget{}, "C", true},
		"one more is permanent":                 {gpufault.System, false, budget{User: 5}, budget{User: 5}, "MaxSystemFailuresExceeded", false},
		"a permanent failure spends nothing":    {gpufault.System, true, budget{User: 1, System: 1}, budget{User: 1, System: 1}, "C", false},
	} {
		t.Run(name, func(t *testing.T) {
			fault := &gpufault.Fault{Code: 79}
			verdict, left := tc.before.Spend(gpufault.Failure{Kind: tc.kind, Code: "C", Retryable: !tc.permanent, Message: "m", Fault: fault})
			same(t, "verdict", gpufault.Failure{Kind: tc.kind, Code: tc.code, Retryable: tc.stillRetryable, Message: "m", Fault: fault}, verdict)
			same(t, "budget", tc.after, left)
		})
	}
}
