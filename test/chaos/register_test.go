package chaos

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

// heldTwice returns a node that is held for a lost GPU and for a failed Certification.
func heldTwice(s *scenario.Scenario) *sim.Node {
	node := s.Node()
	node.Log(node.GPUs[0].Xid(79, 0))
	s.Certify("burn-in", time.Now().Add(-time.Hour), failure("gather", node.Name))
	s.AwaitTaints(node.Name, scenario.GPUTaint, scenario.CertTaint)
	scenario.Until(s, scenario.HealthObject(node.Name), "it knows its machine", func(nh *v1alpha1.NodeHealth) bool { return nh.Spec.Machine.SystemUUID != "" })
	return node
}

// registerUnseen deletes a Node and creates it again, with no controller to see either.
func registerUnseen(s *scenario.Scenario, node *sim.Node) {
	s.RestartController(func() {
		s.Must(s.Client.Delete(s.Ctx(), scenario.NodeObject(node.Name)))
		s.Must(node.Register(s.Ctx()))
	})
}

func TestSameMachineRegistersAgain(t *testing.T) {
	s := scenario.New(t)
	node := heldTwice(s)
	before := holdsByCode(scenario.Now(s, scenario.NodeObject(node.Name)))
	registerUnseen(s, node)
	for code, hold := range holdsByCode(s.AwaitTaints(node.Name, scenario.GPUTaint, scenario.CertTaint)) {
		scenario.Equal(s, "the episode of "+code, before[code].Episode, hold.Episode)
	}
	s.AwaitCondition(node.Name, v1alpha1.CheckXid, corev1.ConditionTrue)
	s.Run("release", node.Name)
	s.AwaitTaints(node.Name)
}

func TestAnotherMachineTakesTheName(t *testing.T) {
	s := scenario.New(t)
	node := heldTwice(s)
	node.Replace()
	registerUnseen(s, node)
	node.Log(node.GPUs[1].Xid(48, 0))
	node.ResumeDaemons()

	nh := scenario.Until(s, scenario.HealthObject(node.Name), "its agent knows of the new machine", func(nh *v1alpha1.NodeHealth) bool { return nh.Status.MachineSince != nil })
	scenario.Equal(s, "history and certification faults", 0, len(nh.Status.History)+len(nh.Spec.Faults))
	s.AwaitFaults(node.Name, "48")
	holds := holdsOf(s.AwaitTaints(node.Name, scenario.GPUTaint))
	s.Must(scenario.Unless(len(holds) == 1 && codeOf(holds[0].Codes) == "48", "the holds are %+v", holds))
}
