package gpufault

// DefaultSystemRetries is the usual limit on retries that cost the user nothing.
const DefaultSystemRetries = 30

// CodeMaxSystemFailures is the code of the failure that exceeds the system budget.
const CodeMaxSystemFailures = "MaxSystemFailuresExceeded"

// Budget is the retries that a workload has left. Keep it for the workload's
// whole life: a count that restarts with each launch bounds nothing.
type Budget struct {
	// User is spent by the user's failures and those of unknown kind.
	User int `json:"user"`
	// System is spent by the system's failures.
	System int `json:"system"`
}

// NewBudget returns a budget of the task's own retries and the default number
// of system retries.
func NewBudget(retries int) Budget {
	return Budget{User: retries, System: DefaultSystemRetries}
}

// Spend charges a verdict to the budget of its kind, and returns the verdict as
// it then stands and the budget that is left. Retry only if the returned
// verdict is still retryable.
func (b Budget) Spend(verdict Failure) (Failure, Budget) {
	switch {
	case !verdict.Retryable:
	case verdict.Kind == System && b.System > 0:
		b.System--
	case verdict.Kind == System:
		verdict.Retryable, verdict.Code = false, CodeMaxSystemFailures
	case b.User > 0:
		b.User--
	default:
		verdict.Retryable = false
	}
	return verdict, b
}
