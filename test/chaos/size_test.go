package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

const padding = "example.com/padding"

func fillAnnotations(s *scenario.Scenario, node string) {
	scenario.Edit(s, scenario.NodeObject(node), func(n *corev1.Node) {
		room := validation.TotalAnnotationSizeLimitB - len(padding)
		for key, value := range n.Annotations {
			room -= len(key) + len(value)
		}
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, padding, strings.Repeat("x", room))
	})
}

func TestNodeWithFullAnnotations(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Nodes(sim.NodeOptions{GPUs: 1}, "full", "b", "c")
	full, others := nodes[0], nodes[1:]
	fillAnnotations(s, full.Name)
	full.Log(full.GPUs[0].Xid(79, 0))

	// A taint with no record could never be removed, so a person is told instead.
	s.Await(func() error {
		var events corev1.EventList
		err := s.Client.List(s.Ctx(), &events, client.InNamespace("default"), client.MatchingFields{"involvedObject.name": full.Name})
		return scenario.Unless(slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.Reason == "NodeFull" && e.Type == corev1.EventTypeWarning && strings.Contains(e.Message, "annotations")
		}), "no Event says that the Node is full: %v (%v)", events.Items, err)
	})
	s.AwaitOutput([]string{"status"}, full.Name, "Xid 79")

	// Meanwhile it takes none of the budget.
	for _, node := range others {
		node.Log(node.GPUs[0].Xid(79, 0))
		s.AwaitTaints(node.Name, scenario.GPUTaint)
	}

	// A held Node that is full can still be released.
	s.AwaitCondition(others[0].Name, v1alpha1.CheckXid, corev1.ConditionTrue)
	fillAnnotations(s, others[0].Name)
	s.Run("release", others[0].Name)
	s.AwaitTaints(others[0].Name)

	scenario.Edit(s, scenario.NodeObject(full.Name), func(n *corev1.Node) { delete(n.Annotations, padding) })
	s.AwaitTaints(full.Name, scenario.GPUTaint)
}

// fillObject grows an object until etcd would take little more. Only the names
// of owners have no bound of their own.
func fillObject(s *scenario.Scenario, object client.Object) {
	const etcdLimit = 3 << 19
	for fits, tooMany := etcdLimit-16<<10, etcdLimit; tooMany-fits > 256; {
		size := (fits + tooMany) / 2
		// A kind that is not served keeps the garbage collector away.
		err := s.Client.Patch(s.Ctx(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
			`{"metadata":{"managedFields":[{}],"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Padding","uid":"1","name":%q}]}}`, strings.Repeat("x", size))))
		if err == nil {
			fits = size
		} else {
			tooMany = size
			s.Contains(err.Error(), "large")
		}
	}
}

func TestNodeHealthThatEtcdWouldRefuse(t *testing.T) {
	s := scenario.New(t)
	node := s.Node()
	for range 8 {
		node.Log(node.GPUs[0].Xid(119, 0), node.GPUs[0].XidSaying(154, 0, recovered))
	}
	scenario.Until(s, scenario.HealthObject(node.Name), "it has its history and its machine", func(nh *v1alpha1.NodeHealth) bool {
		return len(nh.Status.History) == 8 && nh.Spec.Machine.SystemUUID != ""
	})
	fillObject(s, scenario.HealthObject(node.Name))

	node.Log(node.GPUs[1].Xid(79, 0))
	s.AwaitHolds(node.Name, v1alpha1.HoldActive)
	kept := len(s.AwaitFaults(node.Name, "79").Status.History)
	s.Must(scenario.Unless(0 < kept && kept < 8, "history must give way, and no more than it has to, but %d of 8 faults are left", kept))
	s.Reboot(node, 2)
	s.AwaitTaints(node.Name)
}

func TestNodeHealthWithAllTheFaultsThatItCanHold(t *testing.T) {
	s := scenario.New(t)
	node := s.Nodes(sim.NodeOptions{GPUs: 8}, "a")[0]
	// JSON spends six bytes on each of these.
	body := strings.Repeat("<", 1000)
	for range 70 {
		node.Log(node.GPUs[0].XidSaying(119, 0, body), node.GPUs[0].XidSaying(154, 0, recovered))
	}
	for _, code := range []int{46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158} {
		for _, gpu := range node.GPUs {
			node.Log(gpu.XidSaying(code, 0, body))
		}
	}
	scenario.Until(s, scenario.HealthObject(node.Name), "it is full, and says so", func(nh *v1alpha1.NodeHealth) bool {
		return len(nh.Status.Faults) == 128 && len(nh.Status.History) == 64 &&
			slices.ContainsFunc(nh.Status.Gaps, func(gap v1alpha1.Gap) bool { return gap.Cause == v1alpha1.GapTooManyFaults })
	})
	s.AwaitHolds(node.Name, slices.Repeat([]v1alpha1.HoldState{v1alpha1.HoldActive}, 128)...)

	s.Contains(s.Run("release", node.Name, "--reason", body), "Released 128 holds")
	s.AwaitTaints(node.Name)
	s.AwaitFaults(node.Name)
	node.Log(node.GPUs[0].Xid(79, 0))
	s.AwaitTaints(node.Name, scenario.GPUTaint)
}
