package certification

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// The names are NVSentinel's, so that its dashboards keep working. Its node
// label is left out, because it has no bound.
const prefix = "nvcre_certification_monitor_"

var (
	sweepErrors = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "sweep_errors_total", Help: "Results that could not be read or acted on.",
	}, []string{"error_type"})
	published = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "health_events_published_total", Help: "Health events published.",
	}, []string{"is_healthy"})
	publishErrors = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "health_event_publish_errors_total", Help: "Health events that could not be published.",
	}, []string{"is_healthy"})
	sweepDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "sweep_duration_seconds", Help: "How long a pass over all Certifications takes.",
	})
	activeFailures = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "active_failures", Help: "Failures that Certifications now assert.",
	})
	malformedAnnotations = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "malformed_node_annotations", Help: "Nodes left alone because their annotation is malformed.",
	})
	lastGoodSweep = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "last_success_timestamp_seconds", Help: "When a pass last ended without an error.",
	})
	failing = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "failing", Help: "1 if the last pass met an error or an unreadable result.",
	})
	crdPresent = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "crd_present", Help: "1 if the Certification CRD is installed.",
	})
)

func register(registry prometheus.Registerer) error {
	var err error
	for _, c := range []prometheus.Collector{
		sweepErrors, published, publishErrors, sweepDuration, activeFailures, malformedAnnotations, lastGoodSweep, failing, crdPresent,
	} {
		err = errors.Join(err, registry.Register(c))
	}
	return err
}
