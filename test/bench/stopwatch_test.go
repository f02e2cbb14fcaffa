package bench_test

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// anyName expects a change to any object.
const anyName = ""

// stopwatch tells when a watch delivers a change.
type stopwatch[O client.Object] struct {
	s *scenario.Scenario

	mu      sync.Mutex
	waiting map[string][]awaited[O]
}

type awaited[O client.Object] struct {
	ok        func(O) bool
	delivered chan time.Time
}

func protobufClient(s *scenario.Scenario) *kubernetes.Clientset {
	config := rest.CopyConfig(s.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	clientset, err := kubernetes.NewForConfig(config)
	s.Must(err)
	return clientset
}

func watchNodes(s *scenario.Scenario) *stopwatch[*corev1.Node] {
	nodes := protobufClient(s).CoreV1().Nodes()
	now, err := nodes.List(s.Ctx(), metav1.ListOptions{Limit: 1})
	s.Must(err)
	// The API server closes a watch that falls behind in a burst.
	changes, err := watchtools.NewRetryWatcherWithContext(s.Ctx(), now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	s.Must(err)
	return newStopwatch[*corev1.Node](s, changes)
}

func watchPods(s *scenario.Scenario) *stopwatch[*corev1.Pod] {
	changes, err := protobufClient(s).CoreV1().Pods(s.Namespace).Watch(s.Ctx(), metav1.ListOptions{})
	s.Must(err)
	return newStopwatch[*corev1.Pod](s, changes)
}

func newStopwatch[O client.Object](s *scenario.Scenario, changes watch.Interface) *stopwatch[O] {
	w := &stopwatch[O]{s: s, waiting: map[string][]awaited[O]{}}
	s.T.Cleanup(changes.Stop)
	go func() {
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(O); ok {
				w.deliver(object, time.Now())
			}
		}
	}()
	return w
}

func (w *stopwatch[O]) deliver(object O, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range []string{object.GetName(), anyName} {
		w.waiting[name] = slices.DeleteFunc(w.waiting[name], func(a awaited[O]) bool {
			ok := a.ok(object)
			if ok {
				a.delivered <- at
			}
			return ok
		})
	}
}

// expect is called before the change is made. What it returns waits for the delivery, and gives its time.
func (w *stopwatch[O]) expect(name string, ok func(O) bool) func() time.Time {
	a := awaited[O]{ok, make(chan time.Time, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting[name] = append(w.waiting[name], a)
	return func() (at time.Time) {
		select {
		case at = <-a.delivered:
		case <-time.After(3 * time.Minute):
			w.s.T.Fatalf("no watch delivered the change to %s", name)
		}
		return at
	}
}

// time returns how long after an action its change is delivered.
func (w *stopwatch[O]) time(name string, ok func(O) bool, action func()) time.Duration {
	delivered, start := w.expect(name, ok), time.Now()
	action()
	return delivered().Sub(start)
}

func tainted(node *corev1.Node) bool   { return len(node.Spec.Taints) > 0 }
func untainted(node *corev1.Node) bool { return len(node.Spec.Taints) == 0 }
