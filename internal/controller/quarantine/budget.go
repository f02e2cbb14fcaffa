package quarantine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/config"
)

// budgets counts the nodes that each ruleset holds. It is seeded from the Nodes'
// annotations, and also counts writes that the cache has yet to show.
type budgets struct {
	mu       sync.Mutex
	gpuNodes sets.Set[string]
	rulesets map[string]*budget
}

type budget struct {
	limit config.MaxNodes
	held  sets.Set[string]
	// waiting holds when each deferred node began to wait.
	waiting map[string]time.Time
}

func newBudgets(rulesets []config.Ruleset) *budgets {
	b := &budgets{gpuNodes: sets.New[string](), rulesets: map[string]*budget{}}
	for _, ruleset := range rulesets {
		b.rulesets[ruleset.Name] = &budget{limit: *ruleset.MaxNodes, held: sets.New[string](), waiting: map[string]time.Time{}}
	}
	return b
}

// reserve returns those of the rulesets that have a place for the node. The
// place stays taken until settle says otherwise, since a write that seems to
// fail may still land.
func (b *budgets) reserve(node string, rulesets []string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var granted []string
	for _, name := range rulesets {
		if budget := b.rulesets[name]; budget != nil && (budget.held.Has(node) || b.hasTurn(budget, node)) {
			budget.held.Insert(node)
			delete(budget.waiting, node)
			granted = append(granted, name)
		}
	}
	return granted
}

// settle takes in the holds that a node is known to have, and returns the
// deferred nodes that there is now room for, longest wait first.
func (b *budgets) settle(node string, gpuNode bool, holds []v1alpha1.Hold) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gpuNodes.Delete(node); gpuNode {
		b.gpuNodes.Insert(node)
	}
	held := rulesetsIn(holds, v1alpha1.HoldActive, v1alpha1.HoldObserved)
	var woken []string
	for name, budget := range b.rulesets {
		if budget.held.Delete(node); slices.Contains(held, name) {
			budget.held.Insert(node)
		}
		delete(budget.waiting, node)
		if i := slices.IndexFunc(holds, func(h v1alpha1.Hold) bool { return h.Ruleset == name && h.State == v1alpha1.HoldDeferred }); i >= 0 {
			budget.waiting[node] = holds[i].Since.Time
		}
		woken = append(woken, b.next(budget)...)
	}
	return woken
}

// next returns the deferred nodes that there is room for, longest wait first.
func (b *budgets) next(budget *budget) []string {
	room := min(b.room(budget), len(budget.waiting))
	if room <= 0 {
		return nil
	}
	return slices.SortedFunc(maps.Keys(budget.waiting), func(x, y string) int {
		return cmp.Or(budget.waiting[x].Compare(budget.waiting[y]), cmp.Compare(x, y))
	})[:room]
}

// hasTurn keeps a new fault from taking the place that a deferred node was woken for.
func (b *budgets) hasTurn(budget *budget, node string) bool {
	return b.room(budget) > len(budget.waiting) || slices.Contains(b.next(budget), node)
}

func (b *budgets) room(budget *budget) int {
	return budget.limit.Of(b.gpuNodes.Len()) - budget.held.Len()
}
