package store

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/health"
)

// ByFamily is the cache index of Verdicts and NodeHealths by [health.FamilyKey].
const ByFamily = "family"

// Families returns the families of the pods that a node's faults were tied to.
func Families(nh *v1alpha1.NodeHealth) []string {
	return families(nh, func(*v1alpha1.Fault) bool { return true })
}

// ChangedFamilies is [Families] for the faults that are not as they were before.
func ChangedFamilies(before, nh *v1alpha1.NodeHealth) []string {
	was := map[string]*v1alpha1.Fault{}
	for f := range health.AllFaults(&before.Status) {
		was[f.Episode] = f
	}
	return families(nh, func(f *v1alpha1.Fault) bool { return !reflect.DeepEqual(f, was[f.Episode]) })
}

func families(nh *v1alpha1.NodeHealth, counts func(*v1alpha1.Fault) bool) []string {
	var keys []string
	for f := range health.AllFaults(&nh.Status) {
		if !counts(f) {
			continue
		}
		for i := range f.Pods {
			keys = append(keys, health.FamilyKey(health.PodOf(nh.Name, &f.Pods[i])))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// NodesOf returns the cached NodeHealths with faults on a family's pods. They
// share the cache's memory.
func NodesOf(ctx context.Context, cache client.Reader, familyKey string) ([]v1alpha1.NodeHealth, error) {
	var list v1alpha1.NodeHealthList
	if err := cache.List(ctx, &list, client.MatchingFields{ByFamily: familyKey}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("finding the faults of %s: %w", familyKey, err)
	}
	return list.Items, nil
}

// Evidence cross-checks a kernel fault against the nodes of the family that raised it.
func Evidence(nh *v1alpha1.NodeHealth, k *v1alpha1.KernelFault, nodes []v1alpha1.NodeHealth, familyKey string, now time.Time) v1alpha1.Evidence {
	evidence := health.OnGPU(&nh.Status, k, now)
	evidence.WorkloadGPUs = health.WorkloadGPUs(nodes, familyKey, k, now)
	return evidence
}
