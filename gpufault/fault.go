// Package gpufault describes NVIDIA GPU faults and decides what they mean for
// a failed workload: whose fault it was, and whether to retry.
//
// Its Event message and protobuf messages are compatible with Flyte's. It
// imports nothing from Kubernetes; package podfailure reads pods and Events
// into the types defined here.
package gpufault

import "strconv"

// Kind says which device reported a fault. The zero value reads as [Xid].
type Kind string

// The kinds of fault.
const (
	// Xid is a fault of a GPU.
	Xid Kind = "xid"
	// SXid is a fault of an NVSwitch.
	SXid Kind = "sxid"
)

// Label returns the kind as NVIDIA spells it.
func (k Kind) Label() string {
	if k == SXid {
		return "SXid"
	}
	return "Xid"
}

// Severity says whom a fault blames.
type Severity string

// The severities.
const (
	// SeverityUser is a fault that the application usually causes.
	SeverityUser Severity = "user"
	// SeverityWarn is recorded and blames nobody.
	SeverityWarn Severity = "warn"
	// SeverityCritical is a hardware fault.
	SeverityCritical Severity = "critical"
)

// Fault is one Xid or SXid, and what is known of where it happened.
type Fault struct {
	Kind Kind `json:"kind"`
	Code int  `json:"code"`
	// Name and Severity default to the catalogue's.
	Name     string   `json:"name,omitempty"`
	Severity Severity `json:"severity,omitempty"`
	GPUUUID  string   `json:"gpu_uuid,omitempty"`
	// GPUIndex is the host's device index, or nil if that is unknown.
	GPUIndex *int `json:"gpu_index,omitempty"`
	// PCI is the address in sysfs form, such as 0000:19:00.0.
	PCI  string `json:"pci,omitempty"`
	Node string `json:"node,omitempty"`
	// PID is a host pid, or 0 if the driver named no process.
	PID     int    `json:"pid,omitempty"`
	Process string `json:"process,omitempty"`
}

// Label returns the kind and code, such as "Xid 79".
func (f Fault) Label() string {
	return f.Kind.Label() + " " + strconv.Itoa(f.Code)
}

// WithDefaults returns a copy that shares no memory with f, with a missing
// kind, name or severity taken from the catalogue.
func (f Fault) WithDefaults() Fault {
	if f.Kind != SXid {
		f.Kind = Xid
	}
	entry := Lookup(f.Kind, f.Code)
	if f.Name == "" {
		f.Name = entry.Name
	}
	if f.Severity.alarm() == 0 {
		f.Severity = entry.Severity
	}
	if f.GPUIndex != nil && *f.GPUIndex >= 0 {
		f.GPUIndex = new(*f.GPUIndex)
	} else {
		f.GPUIndex = nil
	}
	return f
}

// alarm ranks severities for capping what an emitter may state. It is 0 for
// anything that is not a severity.
func (s Severity) alarm() int {
	switch s {
	case SeverityUser:
		return 1
	case SeverityWarn:
		return 2
	case SeverityCritical:
		return 3
	}
	return 0
}
