package chaos

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

// stall holds back the watches of one resource, from when from says so until a context ends.
func stall(until context.Context, resource string, from func() bool) func(context.Context, target) {
	return func(ctx context.Context, to target) {
		if to.resource == resource && from() {
			select {
			case <-until.Done():
			case <-ctx.Done():
			}
		}
	}
}

// intercept stops the controller's next write of a Node's holds, and from then on
// its watch of a resource. It runs meanwhile, and then lets the write land.
func intercept(s *scenario.Scenario, node *sim.Node, resource string, answer bool, cause, meanwhile func()) {
	var met atomic.Bool
	proceed, landed := make(chan struct{}), make(chan struct{})
	controllerProxy.meddle(meddler{
		watch: stall(s.Ctx(), resource, met.Load),
		write: func(_ context.Context, to target, send func() int) bool {
			if to.resource != "nodes" || to.name != node.Name || to.subresource != "" || met.Swap(true) {
				send()
				return true
			}
			defer close(landed)
			<-proceed
			send()
			return answer
		},
	})
	letGo := sync.OnceFunc(func() { close(proceed) })
	s.T.Cleanup(func() {
		letGo()
		controllerProxy.meddle(meddler{})
	})
	cause()
	s.Await(func() error { return scenario.Unless(met.Load(), "the controller has not written %s", node.Name) })
	meanwhile()
	letGo()
	<-landed
}

// lose has a node lose its first GPU, and waits until the controller is done with it.
func lose(s *scenario.Scenario, node *sim.Node) {
	node.Log(node.GPUs[0].Xid(79, 0))
	s.AwaitCondition(node.Name, v1alpha1.CheckXid, corev1.ConditionTrue)
}

func TestFaultBeforeTheAgentHearsOfARelease(t *testing.T) {
	s := scenario.New(t)
	node, p := proxiedNode(s, "a", sim.NodeOptions{GPUs: 2})
	lose(s, node)
	p.meddle(meddler{watch: stall(s.Ctx(), "nodehealths", func() bool { return true })})
	s.Run("release", node.Name)
	s.AwaitTaints(node.Name)

	// The agent takes the first for a repeat, and learns better as it stores the second.
	node.Log(node.GPUs[0].Xid(79, 0), node.GPUs[1].Xid(92, 0))
	s.AwaitHolds(node.Name, v1alpha1.HoldActive)
}

func TestPodUnknownToTheAgentShiftsNoBlame(t *testing.T) {
	s := scenario.New(t)
	node, p := proxiedNode(s, "a", sim.NodeOptions{GPUs: 1})
	earlier := s.RunPod("earlier")
	earlier.Task.Xid(92)
	s.AwaitEvents(earlier, 1)
	s.Exit(1, earlier)
	scenario.Until(s, scenario.HealthObject(node.Name), "it has the pod's end", func(nh *v1alpha1.NodeHealth) bool {
		return len(nh.Status.Faults) == 1 && len(nh.Status.Faults[0].Pods) == 1 && nh.Status.Faults[0].Pods[0].Ended != nil
	})
	stalled, resume := context.WithCancel(s.Ctx())
	defer resume()
	p.meddle(meddler{watch: stall(stalled, "pods", func() bool { return true })})
	later := s.RunPod("later")
	later.Task.Xid(94)
	scenario.Equal(s, "the pods blamed", nil, s.AwaitFaults(node.Name, "92", "94").Status.Faults[1].Pods)
	resume()
	s.AwaitMark(v1alpha1.PodHardwareFault, later)
}

func TestStaleCacheBringsNoHoldBack(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Nodes(sim.NodeOptions{GPUs: 2}, "a", "marker")
	node, marker := nodes[0], nodes[1]
	lose(s, node)
	lose(s, marker)
	// The conflict makes the controller read the release, which its cache never shows.
	intercept(s, node, "nodehealths", true, func() { node.Log(node.GPUs[1].Xid(48, 0)) }, func() {
		s.Run("release", node.Name, "--hold", "79")
		scenario.Edit(s, scenario.NodeObject(node.Name), func(n *corev1.Node) { n.Spec.Unschedulable = true })
	})
	scenario.Until(s, scenario.NodeObject(node.Name), "it is held for 48", func(n *corev1.Node) bool { return holdsByCode(n)["48"].Episode != "" })

	// The controller comes to this edit after its own.
	scenario.Edit(s, scenario.NodeObject(marker.Name), func(n *corev1.Node) { n.Labels[v1alpha1.ManagedLabel] = "false" })
	s.AwaitTaints(marker.Name)
	scenario.Equal(s, "the released hold", "", holdsByCode(scenario.Now(s, scenario.NodeObject(node.Name)))["79"].State)
}

func TestLostAnswerFreesNoPlaceInTheBudget(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Nodes(sim.NodeOptions{GPUs: 1}, "first", "second", "third")
	first, second, third := nodes[0], nodes[1], nodes[2]
	lose(s, first)
	// The controller hears of the release, but not that its hold has landed.
	intercept(s, second, "nodes", false, func() { second.Log(second.GPUs[0].Xid(79, 0)) }, func() {
		s.Run("release", second.Name)
		s.AwaitFaults(second.Name)
	})
	lose(s, third)
	if len(scenario.Now(s, scenario.NodeObject(third.Name)).Spec.Taints) > 0 {
		scenario.Equal(s, "the taints of the second node, once the third is held", nil, scenario.Taints(scenario.Now(s, scenario.NodeObject(second.Name))))
	}
	s.AwaitTaints(second.Name)
}
