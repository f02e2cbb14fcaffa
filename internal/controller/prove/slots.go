package prove

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
)

const (
	// byOutcome is the cache's index of NodeHealths by their proof's outcome.
	byOutcome = "proof"
	// cacheLag is how long a write may take to show, or to fail for certain.
	cacheLag = 2 * time.Minute
)

func outcomeOf(object client.Object) []string {
	if proof := object.(*v1alpha1.NodeHealth).Spec.Proof; proof != nil {
		return []string{string(proof.Outcome)}
	}
	return nil
}

// slots counts the tests that run, with those that the cache has yet to show.
type slots struct {
	mu      sync.Mutex
	started map[string]time.Time
}

// take reports whether there is room to test a node, and if so keeps it.
func (s *slots) take(ctx context.Context, cache client.Reader, node string, limit int, now time.Time) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list v1alpha1.NodeHealthList
	if err := cache.List(ctx, &list, client.MatchingFields{byOutcome: string(v1alpha1.ProofRunning)}, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("counting the running tests: %w", err)
	}
	maps.DeleteFunc(s.started, func(_ string, at time.Time) bool { return now.Sub(at) > cacheLag })
	running := sets.KeySet(s.started)
	for i := range list.Items {
		running.Insert(list.Items[i].Name)
	}
	if running.Delete(node).Len() >= limit {
		return false, nil
	}
	s.started[node] = now
	return true, nil
}

// seen leaves a node's test to the cache, which now shows it.
func (s *slots) seen(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.started, node)
}
