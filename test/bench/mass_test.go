package bench_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/kube"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

const (
	massRounds = 3
	// replayWidth is how many nodes the replay holds at once, as the controller does.
	replayWidth = 16
)

// recording is what gpuwarden wrote about one host for one fault.
type recording struct {
	pod      *corev1.Pod
	podEvent eventsv1.Event
	health   *v1alpha1.NodeHealth
	node     *corev1.Node
}

// massFault faults every host at once, a few times. Then, with gpuwarden stopped, it replays the writes.
func massFault(b *testing.B, hosts int) {
	r := newRig(b, hosts, massRounds)
	var product, bare samples
	var recordings [massRounds][]recording
	for round := range massRounds {
		product = append(product, r.timeAll(tainted, func() {
			for _, h := range r.hosts {
				h.pods[round].Task.Xid(xidReset)
			}
		}))
		settle(r.Scenario, r.controller)
		recordings[round] = r.record(round)
		r.timeAll(untainted, func() {
			for _, h := range r.hosts {
				h.Log(h.pods[round].Task.GPUs[0].XidSaying(154, 0, recovered))
			}
		})
		settle(r.Scenario, r.controller)
	}
	atMost(b, usageOf(r.Scenario, r.controller).peak, 200, "controller-peak-MiB")

	r.System.KillDaemons()
	defer r.System.ResumeDaemons()
	var agents []client.Client
	for _, h := range r.hosts {
		h.KillDaemons()
		agents = append(agents, clientOf(r.Scenario, h.agent))
	}
	for _, recorded := range recordings {
		bare = append(bare, r.replay(agents, recorded))
	}
	b.Logf("gpuwarden took %v, and the replay %v", product, bare)
	// The API server's throttling makes replays vary, and a slow one would flatter.
	compare(b, "last-taint", 50, product, samples{slices.Min(bare)}, 2)
}

// timeAll returns how long after an action the last host's change is delivered.
func (r *rig) timeAll(ok func(*corev1.Node) bool, action func()) (longest time.Duration) {
	var deliveries []func() time.Time
	for _, h := range r.hosts {
		deliveries = append(deliveries, r.nodes.expect(h.Name, ok))
	}
	start := time.Now()
	action()
	for _, delivered := range deliveries {
		longest = max(longest, delivered().Sub(start))
	}
	return longest
}

func (r *rig) record(round int) (recorded []recording) {
	var events eventsv1.EventList
	r.Await(func() error {
		err := r.Client.List(r.Ctx(), &events, client.InNamespace(r.Namespace))
		return errors.Join(err, scenario.Unless(len(events.Items) >= len(r.hosts)*(round+1), "only %d pod Events were written", len(events.Items)))
	})
	for _, h := range r.hosts {
		pod := scenario.Until(r.Scenario, h.pods[round].Pod, "it is marked", hasCondition(corev1.ConditionTrue))
		recorded = append(recorded, recording{
			pod: pod, podEvent: events.Items[slices.IndexFunc(events.Items, func(e eventsv1.Event) bool { return e.Regarding.UID == pod.UID })],
			health: scenario.Now(r.Scenario, scenario.HealthObject(h.Name)), node: scenario.Now(r.Scenario, scenario.NodeObject(h.Name)),
		})
	}
	return recorded
}

// replay makes each host's six writes under the same identities, with nothing to read or decide.
func (r *rig) replay(agents []client.Client, recorded []recording) time.Duration {
	clean := make([]*corev1.Node, len(recorded))
	each(r.Scenario, 0, len(recorded), 4, func(ctx context.Context, i int) (err error) {
		clean[i], err = r.undo(ctx, recorded[i])
		return err
	})
	ctx := r.Ctx()
	var writes errgroup.Group
	places := make(chan struct{}, replayWidth)
	return r.timeAll(tainted, func() {
		for i, rec := range recorded {
			rec.podEvent.ObjectMeta = metav1.ObjectMeta{Namespace: rec.podEvent.Namespace, Name: rec.podEvent.Name}
			mark := corev1.PodStatus{Conditions: []corev1.PodCondition{*kube.TrueCondition(rec.pod, v1alpha1.PodHardwareFault)}}
			writes.Go(func() error {
				return persist(func() error { return client.IgnoreAlreadyExists(agents[i].Create(ctx, &rec.podEvent)) })
			})
			writes.Go(func() error {
				return persist(func() error { return kube.PatchPodStatus(ctx, agents[i], rec.pod, mark) })
			})
			writes.Go(func() error {
				if err := persist(func() error { return agents[i].Status().Update(ctx, rec.health) }); err != nil {
					return err
				}
				places <- struct{}{}
				defer func() { <-places }()
				return r.replayHold(ctx, clean[i], rec)
			})
		}
		// Each delivery keeps its own time, so waiting here adds nothing to it.
		r.Must(writes.Wait())
	})
}

// persist repeats a write that an overloaded API server turned away, as an agent does.
func persist(write func() error) error {
	return retry.OnError(retry.DefaultBackoff, func(err error) bool { return !apierrors.IsConflict(err) }, write)
}

// undo makes each of a recording's writes a change again, and returns the Node.
func (r *rig) undo(ctx context.Context, rec recording) (*corev1.Node, error) {
	current := scenario.HealthObject(rec.node.Name)
	if err := errors.Join(
		r.Client.Get(ctx, client.ObjectKeyFromObject(current), current), r.Client.Delete(ctx, &rec.podEvent),
		r.Client.Patch(ctx, scenario.NodeObject(rec.node.Name), client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}},"spec":{"taints":null}}`, v1alpha1.HoldsAnnotation))),
		kube.PatchPodStatus(ctx, r.Client, rec.pod, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: v1alpha1.PodHardwareFault, Status: corev1.ConditionFalse}}}),
	); err != nil {
		return nil, err
	}
	rec.health.ResourceVersion, rec.health.ManagedFields = current.ResourceVersion, nil
	return kube.PatchNodeConditions(ctx, r.Client, rec.node, nil, []string{v1alpha1.CheckXid})
}

func (r *rig) replayHold(ctx context.Context, clean *corev1.Node, rec recording) error {
	// Small copies keep the cost of making the patch out of the replay.
	before := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: clean.Name, UID: clean.UID, ResourceVersion: clean.ResourceVersion}}
	held := before.DeepCopy()
	held.Spec.Taints, held.Annotations = rec.node.Spec.Taints, map[string]string{v1alpha1.HoldsAnnotation: rec.node.Annotations[v1alpha1.HoldsAnnotation]}
	if err := kube.PatchNode(ctx, r.asLeader, before, held); err != nil {
		return err
	}
	condition := scenario.Condition(rec.node, v1alpha1.CheckXid)
	if _, err := kube.PatchNodeConditions(ctx, r.asLeader, before, []corev1.NodeCondition{condition}, nil); err != nil {
		return err
	}
	event := kube.NodeEvent(clean.Name, fmt.Sprint("replay-", clean.ResourceVersion), time.Now())
	event.Type, event.Reason, event.Message = corev1.EventTypeWarning, "NodeHeld", condition.Message
	return r.asLeader.Create(ctx, event)
}
