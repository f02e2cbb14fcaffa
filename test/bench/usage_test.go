package bench_test

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

const mebibyte = 1 << 20

// usage is what a process has used: memory in MiB, and CPU in seconds.
type usage struct{ private, resident, peak, cpu float64 }

func usageOf(s *scenario.Scenario, d *sim.Daemon) usage { return processUsage(s, d.PID()) }

func processUsage(s *scenario.Scenario, pid int) usage {
	process, err := procfs.NewProc(pid)
	s.Must(err)
	status, err := process.NewStatus()
	s.Must(err)
	stat, err := process.Stat()
	s.Must(err)
	return usage{float64(status.RssAnon) / mebibyte, float64(status.VmRSS) / mebibyte, float64(status.VmHWM) / mebibyte, stat.CPUTime()}
}

// page is one scrape of a process's metrics.
type page struct {
	s        *scenario.Scenario
	families map[string]*dto.MetricFamily
}

func scrape(s *scenario.Scenario, d *sim.Daemon) page {
	text, err := d.Metrics(s.Ctx())
	s.Must(err)
	return parsePage(s, text)
}

func parsePage(s *scenario.Scenario, text string) page {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	s.Must(err)
	return page{s, families}
}

// total sums a metric's series: all, or those that have one of the label values.
func (p page) total(name string, values ...string) (sum float64) {
	p.s.Must(scenario.Unless(p.families[name] != nil, "there is no metric %s", name))
	for _, metric := range p.families[name].GetMetric() {
		if len(values) == 0 || slices.ContainsFunc(metric.GetLabel(), func(l *dto.LabelPair) bool { return slices.Contains(values, l.GetValue()) }) {
			sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return sum
}

// requests counts API requests, failed ones too.
func (p page) requests(methods ...string) float64 {
	return p.total("rest_client_requests_total", methods...)
}

func agentWrites(s *scenario.Scenario, d *sim.Daemon) float64 {
	return scrape(s, d).requests("POST", "PUT", "PATCH", "DELETE")
}

// controllerWrites leaves out PUT, which only the renewal of the leader's Lease uses.
func controllerWrites(s *scenario.Scenario, d *sim.Daemon) float64 {
	return scrape(s, d).requests("POST", "PATCH", "DELETE")
}
