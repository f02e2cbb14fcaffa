// Package podfailure reads pods and their Events into the types of package
// gpufault: why a pod failed, when, and which reported faults can be trusted.
//
// [Classify] does it all for one pod, and [Attempts] for the pods of a
// distributed workload. Nothing here calls the API server or changes its input.
package podfailure
