package chaos

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/gpufault"
)

// nodeVersion is a Node whose system UUID is its name, held for Xid 79 in each episode.
func nodeVersion(name string, episodes ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{SystemUUID: name}}}
	var record v1alpha1.Holds
	for _, episode := range episodes {
		record.Holds = append(record.Holds, v1alpha1.Hold{Episode: episode, Ruleset: "gpu-lost", State: v1alpha1.HoldActive, Codes: []string{"79"}})
		node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.TaintGPUFault, Value: "true", Effect: corev1.TaintEffectNoSchedule}}
	}
	value, _ := json.Marshal(record) // it is only strings
	node.Annotations = map[string]string{v1alpha1.HoldsAnnotation: string(value)}
	return node
}

func edited(node *corev1.Node, edit func(*corev1.Node)) *corev1.Node {
	edit(node)
	return node
}

func healthVersion(next, count int64) *v1alpha1.NodeHealth {
	const name = "a"
	return &v1alpha1.NodeHealth{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodeHealthSpec{Machine: v1alpha1.Machine{SystemUUID: name}},
		Status: v1alpha1.NodeHealthStatus{
			Cursor: &v1alpha1.Cursor{BootID: name, Next: next},
			Faults: []v1alpha1.Fault{{Episode: "e", Codes: []string{"79"}, Fatal: true, Count: count, Kernel: &v1alpha1.KernelFault{BootID: name}}},
		},
	}
}

func verdictVersion(uid types.UID, workload, pod string, blame gpufault.FailureKind) *v1alpha1.Verdict {
	v := &v1alpha1.Verdict{ObjectMeta: metav1.ObjectMeta{UID: uid}}
	v.Spec.Workload.Name, v.Spec.Pod.Name, v.Spec.Result.Kind = workload, pod, blame
	return v
}

// lostGPU adds a machine that has logged Xid 79 twice.
func lostGPU(m *model, name string) *fault {
	c := m.join(name, name, name)
	for range 2 {
		m.log(c, "79", !c.faults["79"].raise())
	}
	return c.faults["79"]
}

func TestModelCatchesEachBrokenPromise(t *testing.T) {
	type versions = []client.Object
	for name, tc := range map[string]struct {
		seen versions
		want []string
	}{
		"a hold, a release, a count and a Verdict that are due": {versions{
			nodeVersion("a", "e"), nodeVersion("cured", "e"), nodeVersion("cured"), nodeVersion("b", "e"),
			healthVersion(1, 1), healthVersion(2, 2), verdictVersion("1", "job", "pod", "SYSTEM"), verdictVersion("1", "job", "pod", "SYSTEM"),
		}, nil},
		"a healthy node is held":      {versions{nodeVersion("healthy", "e")}, []string{wrongHold}},
		"a hold comes back":           {versions{nodeVersion("cured", "e"), nodeVersion("cured"), nodeVersion("cured", "e")}, []string{wrongHold}},
		"a hold goes for one version": {versions{nodeVersion("a", "e"), nodeVersion("a"), nodeVersion("a", "e")}, []string{wrongRelease, wrongHold}},
		"one fault is held twice":     {versions{nodeVersion("a", "e", "f")}, []string{faultDoubled}},
		"a third node is held":        {versions{nodeVersion("a", "e"), nodeVersion("b", "e"), nodeVersion("cured", "e")}, []string{overBudget}},
		"a held node lacks its taint": {versions{edited(nodeVersion("a", "e"), func(n *corev1.Node) { n.Spec.Taints = nil })}, []string{wrongRelease}},
		"a taint has no hold":         {versions{edited(nodeVersion("a", "e"), func(n *corev1.Node) { n.Annotations = nil })}, []string{wrongHold}},
		"a lifted taint is put back":  {versions{edited(nodeVersion("a", "e"), func(n *corev1.Node) { n.Annotations[liftedAnnotation] = "e" })}, []string{wrongHold}},
		"another's cordon is gone":    {versions{edited(nodeVersion("a"), func(n *corev1.Node) { n.Annotations[theirsAnnotation] = "cordon" })}, []string{theirsMoved}},
		"the cursor passes a record":  {versions{healthVersion(2, 1)}, []string{faultLost}},
		"a record is counted again":   {versions{healthVersion(2, 3)}, []string{faultDoubled}},
		"an attempt has two Verdicts": {versions{verdictVersion("1", "job", "pod", "SYSTEM"), verdictVersion("2", "job", "pod", "SYSTEM")}, []string{wrongVerdict}},
		"the user is blamed":          {versions{verdictVersion("1", "job", "pod", "USER")}, []string{wrongVerdict}},
		"a peer is named":             {versions{verdictVersion("1", "job", "peer", "SYSTEM")}, []string{wrongVerdict}},
		"there was no fault":          {versions{verdictVersion("1", "innocent", "", "")}, []string{wrongVerdict}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			lostGPU(m, "a")
			lostGPU(m, "b")
			lostGPU(m, "cured").end()
			m.join("healthy", "healthy", "healthy")
			m.attempts["job"], m.attempts["innocent"] = &attempt{culprit: "pod", blame: "SYSTEM", failed: true}, &attempt{failed: true}
			for _, object := range tc.seen {
				m.see(versions{object}, nil)
			}
			var got []string
			for _, violation := range m.violations {
				got = append(got, strings.Split(violation, ":")[0])
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("broken promises (-want +got):\n%s%q", diff, m.violations)
			}
		})
	}
}

func TestModelWaitsForAllThatIsDue(t *testing.T) {
	m := newModel()
	lostGPU(m, "a")
	m.attempts["job"] = &attempt{culprit: "pod", blame: "SYSTEM", failed: true}
	m.see([]client.Object{nodeVersion("a")}, nil)
	confirmed := verdictVersion("1", "job", "pod", "SYSTEM")
	confirmed.Spec.Confirmed = true
	for _, step := range []struct {
		lacking string
		next    client.Object
	}{
		{"its machine is not known", healthVersion(0, 0)},
		{"has stored 0 of 1 records", healthVersion(1, 1)},
		{`the hold for 79 is ""`, edited(nodeVersion("a", "e"), func(n *corev1.Node) {
			n.Spec.Taints, n.Annotations[v1alpha1.HoldsAnnotation] = nil, strings.Replace(n.Annotations[v1alpha1.HoldsAnnotation], "Held", "Deferred", 1)
		})},
		{"gpu-lost has room", nodeVersion("a", "e")},
		{"SysLogsXIDError is false", edited(nodeVersion("a", "e"), func(n *corev1.Node) {
			n.Status.Conditions = []corev1.NodeCondition{{Type: v1alpha1.CheckXid, Status: corev1.ConditionTrue}}
		})},
		{"job has no confirmed Verdict", confirmed},
	} {
		if err := m.outstanding(); err == nil || !strings.Contains(err.Error(), step.lacking) {
			t.Errorf("outstanding() = %v, want %q", err, step.lacking)
		}
		m.see([]client.Object{step.next}, nil)
	}
	if err := m.outstanding(); err != nil || m.violations != nil {
		t.Errorf("at the end, outstanding() = %v, with the violations %q", err, m.violations)
	}
}
