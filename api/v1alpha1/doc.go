// Package v1alpha1 holds gpuwarden's custom resources, and the names of what it
// puts on pods and nodes.
//
// +groupName=gpuwarden.io
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of these resources.
var GroupVersion = schema.GroupVersion{Group: "gpuwarden.io", Version: "v1alpha1"}

// AddToScheme registers the resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodeHealth{}, &NodeHealthList{}, &Verdict{}, &VerdictList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
