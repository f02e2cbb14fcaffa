package quarantine

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	holdChanges = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "gpuwarden_hold_changes_total", Help: "Holds that were held, observed, deferred or released.",
	}, []string{"ruleset", "change"})
	evaluationErrors = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "gpuwarden_ruleset_errors_total", Help: "Passes over a node in which a ruleset's CEL failed.",
	})
)

func register(registry prometheus.Registerer) error {
	return errors.Join(registry.Register(holdChanges), registry.Register(evaluationErrors))
}
