package gpufault

import (
	"regexp"
	"time"
)

// FailureKind says whose fault a failure is. The zero value is unknown.
type FailureKind string

// The kinds of failure.
const (
	User   FailureKind = "USER"
	System FailureKind = "SYSTEM"
)

// Failure is why one attempt at a workload failed.
type Failure struct {
	Kind      FailureKind `json:"kind"`
	Code      string      `json:"code"`
	Retryable bool        `json:"retryable"`
	Message   string      `json:"message"`
	// Fault is the fault that Classify chose, if any.
	Fault *Fault `json:"fault,omitempty"`

	// The remaining fields are the executor's own. They are carried through
	// Classify and the protobuf conversions unchanged.
	ErrorURI  string    `json:"error_uri,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Worker    string    `json:"worker,omitempty"`
	// Recoverable carries Flyte's recoverability. Retryable, not this, decides a retry.
	Recoverable bool `json:"recoverable,omitempty"`
}

// Classify returns the verdict on a failure, given its trusted and relevant
// faults in order (see [Relevant]).
//
// A hardware fault makes it the system's, and retryable. Failing that, a user
// fault makes it the user's if the base code says nothing more specific. A
// warning is only attached. Always pass the base failure: classifying a verdict
// again would repeat the fault's sentence.
func Classify(base Failure, faults []Fault) Failure {
	chosen := Choose(faults)
	if chosen < 0 {
		return base
	}
	fault := faults[chosen].WithDefaults()
	verdict := base
	verdict.Fault = &fault
	switch fault.Severity {
	case SeverityWarn:
		return verdict
	case SeverityCritical:
		verdict.Kind, verdict.Code, verdict.Retryable = System, Lookup(fault.Kind, fault.Code).FailureCode, true
	case SeverityUser:
		if generic(base.Code) {
			verdict.Kind, verdict.Code = User, CodeXidError
		}
	}
	verdict.Message = fault.Sentence()
	if base.Message != "" {
		verdict.Message += " " + base.Message
	}
	return verdict
}

// Choose returns the index of the fault that decides a verdict: the first
// critical one, else the first user one, else the first. It is -1 for no faults.
func Choose(faults []Fault) int {
	if len(faults) == 0 {
		return -1
	}
	for _, severity := range []Severity{SeverityCritical, SeverityUser} {
		for i, f := range faults {
			if f.WithDefaults().Severity == severity {
				return i
			}
		}
	}
	return 0
}

var exitStatus = regexp.MustCompile(`^(?i:exit[ _-]?code[ _-]?)?[0-9]+$`)

// generic reports whether a code says no more than that the workload failed.
func generic(code string) bool {
	switch code {
	case "", "Unknown", "UnknownError", "Error", "Interrupted", "ContainerFailed":
		return true
	}
	return exitStatus.MatchString(code)
}
