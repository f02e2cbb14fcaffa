package gpufault_test

import (
	"fmt"

	"github.com/gpuwarden/gpuwarden/gpufault"
)

// An executor that has a failure and the note of a pod's Event.
func Example() {
	base := gpufault.Failure{Kind: gpufault.User, Code: "Error", Retryable: true, Message: "exit status 1"}
	var faults []gpufault.Fault
	if fault, ok := gpufault.ParseMessage("[gpu-health] xid=79 gpu_index=3"); ok {
		faults = append(faults, fault)
	}
	verdict, left := gpufault.NewBudget(0).Spend(gpufault.Classify(base, faults))
	fmt.Println(verdict.Kind, verdict.Code, "retry:", verdict.Retryable, "free retries left:", left.System)
	fmt.Println(verdict.Message)
	// Output:
	// SYSTEM GpuFallenOffBus retry: true free retries left: 29
	// [gpu-health] [CRITICAL] Xid 79 (GPU has fallen off the bus) on GPU 3. exit status 1
}

func ExampleFault_Message() {
	fault := gpufault.Fault{Code: 31, GPUIndex: new(0), Node: "node-1", PID: 4242, Process: "python"}
	fmt.Println(fault.Reason())
	fmt.Println(fault.Message())
	// Output:
	// GPUXidError
	// [gpu-health] [USER] Xid 31 (GPU memory page fault) on GPU 0. xid=31 severity=user gpu_index=0 node=node-1 pid=4242 process=python
}

func ExampleFailure_ErrorInfo() {
	verdict := gpufault.Classify(gpufault.Failure{Code: "Error"}, []gpufault.Fault{{Code: 48}})
	info := verdict.ErrorInfo()
	fmt.Println(info.GetKind(), info.GetCode(), info.GetGpuFault().GetName())
	// Output: KIND_SYSTEM GpuEccUncorrectable Double Bit ECC Error
}
