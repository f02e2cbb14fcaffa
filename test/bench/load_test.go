package bench_test

import (
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// load says where the time of a burst went. CPU times are in seconds.
type load struct {
	// taint and condition are how long the last of each took.
	taint, condition                   time.Duration
	server, controller, agents, tester float64
	// throttled counts the requests that API Priority and Fairness turned away.
	throttled float64
}

func (l load) String() string {
	return fmt.Sprintf("last taint %.1f s, condition %.1f s; CPU of API server and etcd %.2f s, controller %.2f s, agents %.2f s, this process %.2f s; %.0f requests throttled",
		l.taint.Seconds(), l.condition.Seconds(), l.server, l.controller, l.agents, l.tester, l.throttled)
}

// timeBurst measures from an action to the last host's Node Condition.
func (r *rig) timeBurst(action func()) load {
	throttled, before := throttledRequests(r.Scenario), r.cpuSoFar()
	lastTaint := r.expectAll(tainted)
	lastCondition := r.expectAll(func(node *corev1.Node) bool {
		return scenario.Condition(node, v1alpha1.CheckXid).Status == corev1.ConditionTrue
	})
	start := time.Now()
	action()
	taint, condition := lastTaint().Sub(start), lastCondition().Sub(start)
	after := r.cpuSoFar()
	return load{
		taint, condition, after.server - before.server, after.controller - before.controller, after.agents - before.agents, after.tester - before.tester,
		throttledRequests(r.Scenario) - throttled,
	}
}

func (r *rig) cpuSoFar() load {
	cpu := func(pid int) float64 { return processUsage(r.Scenario, pid).cpu }
	l := load{server: cpu(r.PID("kube-apiserver")) + cpu(r.PID("etcd")), tester: cpu(os.Getpid())}
	for _, controller := range r.System.Daemons() {
		l.controller += cpu(controller.PID())
	}
	for _, h := range r.hosts {
		for _, agent := range h.Daemons() {
			l.agents += cpu(agent.PID())
		}
	}
	return l
}

func throttledRequests(s *scenario.Scenario) float64 {
	const metric = "apiserver_flowcontrol_rejected_requests_total"
	text, err := s.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.Ctx())
	s.Must(err)
	// It appears with the first refusal.
	if page := parsePage(s, string(text)); page.families[metric] != nil {
		return page.total(metric)
	}
	return 0
}
