package eviction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/controller/env"
	"github.com/gpuwarden/gpuwarden/internal/controller/podcache"
	"github.com/gpuwarden/gpuwarden/internal/health"
	"github.com/gpuwarden/gpuwarden/internal/kube"
	"github.com/gpuwarden/gpuwarden/internal/store"
	"github.com/gpuwarden/gpuwarden/internal/workload"
	"github.com/gpuwarden/gpuwarden/podfailure"
)

const (
	awaitPeers  = 200 * time.Millisecond
	awaitBudget = 10 * time.Second
)

var removals = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "gpuwarden_evictions_total", Help: "Attempts to remove a pod from a held GPU: evicted, blocked or force_deleted.",
}, []string{"result"})

type reconciler struct {
	env.Env
	resolver *workload.Resolver
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager, e env.Env, resolver *workload.Resolver) error {
	return errors.Join(
		metrics.Registry.Register(removals),
		ctrl.NewControllerManagedBy(mgr).Named("eviction").WithOptions(env.Options(4)).
			For(&corev1.Node{}, builder.WithPredicates(env.NodeChanged)).
			Watches(&v1alpha1.NodeHealth{}, &handler.EnqueueRequestForObject{}).
			WatchesRawSource(e.Pods.Source(handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: o.(*podcache.Pod).Node}}}
			}))).
			Complete(&reconciler{Env: e, resolver: resolver}),
	)
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node, nh, err := store.NodeAndHealth(ctx, r.Cache, request.Name)
	if err != nil || node == nil {
		return reconcile.Result{}, err
	}
	// An annotation that cannot be read gives no holds, and so evicts nothing.
	record, _ := store.HoldsOf(node)
	faults := store.Standing(node, nh)
	var result reconcile.Result
	var errs error
	done := map[types.UID]bool{}
	for _, hold := range record.Holds {
		ruleset, fault := r.Config.Ruleset(hold.Ruleset), store.FaultOf(faults, hold.Episode)
		if hold.State != v1alpha1.HoldActive || ruleset == nil || ruleset.Evict == nil || fault == nil {
			continue
		}
		for i := range fault.Pods {
			on := &fault.Pods[i]
			packed := r.Pods.Get(client.ObjectKey{Namespace: on.Namespace, Name: on.Name})
			// An agent speaks only for the pods of its own node.
			if packed == nil || packed.UID != on.UID || packed.Node != node.Name || done[packed.UID] {
				continue
			}
			pod := packed.Unpack()
			what, wait := decide(pod, on, hold, ruleset.Evict, r.Clock.Now())
			var err error
			switch done[pod.UID] = what != leave; what {
			case evict:
				wait, err = r.evict(ctx, pod)
			case forceDelete:
				err = r.forceDelete(ctx, pod)
			}
			if err = client.IgnoreNotFound(err); err != nil {
				errs = errors.Join(errs, fmt.Errorf("removing pod %s/%s: %w", pod.Namespace, pod.Name, err))
			}
			result.RequeueAfter = env.Sooner(result.RequeueAfter, wait)
		}
	}
	if errs != nil {
		return reconcile.Result{}, errs
	}
	return result, nil
}

// evict returns how long to wait if it cannot evict yet.
func (r *reconciler) evict(ctx context.Context, pod *corev1.Pod) (time.Duration, error) {
	if unmarked, err := r.peersUnmarked(ctx, pod); unmarked || err != nil {
		return awaitPeers, err
	}
	ask := func(dryRun ...string) error {
		return r.Live.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}, DryRun: dryRun},
		})
	}
	// A pod that exits 0 on SIGTERM would count as finished, and never be retried.
	// Past its deadline, the kubelet fails it whatever its exit code. The dry run
	// keeps that from overriding a disruption budget.
	err := ask(metav1.DryRunAll)
	if err == nil {
		err = r.Live.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"activeDeadlineSeconds":1}}`, pod.UID)))
	}
	if err == nil {
		err = ask()
	}
	if apierrors.IsTooManyRequests(err) {
		removals.WithLabelValues("blocked").Inc()
		return awaitBudget, nil
	}
	if err == nil {
		removals.WithLabelValues("evicted").Inc()
		ctrl.LoggerFrom(ctx).Info("Evicted", "pod", client.ObjectKeyFromObject(pod))
	}
	return 0, err
}

// peersUnmarked reports whether the pod's going would fail peers that lack their mark.
func (r *reconciler) peersUnmarked(ctx context.Context, pod *corev1.Pod) (bool, error) {
	var pods []*workload.Pod
	for _, packed := range r.Pods.Family(health.FamilyKey(pod)) {
		pods = append(pods, &workload.Pod{Child: podfailure.Child{Pod: packed.Unpack(), Seen: r.Clock.Now()}})
	}
	groups, err := r.resolver.Groups(ctx, pods)
	return slices.ContainsFunc(groups, func(g *workload.Group) bool {
		marks, _ := g.Marks("", r.Clock.Now())
		return len(marks) > 0
	}), err
}

// forceDelete fails the pod first, as Kubernetes' own garbage collector does: a
// Job waits for that phase before it replaces a pod.
func (r *reconciler) forceDelete(ctx context.Context, pod *corev1.Pod) error {
	if !kube.Ended(pod) {
		if err := kube.PatchPodStatus(ctx, r.Live, pod, corev1.PodStatus{Phase: corev1.PodFailed}); err != nil {
			return err
		}
	}
	if err := r.Live.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil {
		return err
	}
	removals.WithLabelValues("force_deleted").Inc()
	ctrl.LoggerFrom(ctx).Info("Force-deleted", "pod", client.ObjectKeyFromObject(pod))
	return nil
}
