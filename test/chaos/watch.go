package chaos

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// witness shows the model every version of one kind of object. An informer would
// be away for seconds after an outage, and miss what happened in them.
type witness struct {
	client    client.WithWatch
	list      client.ObjectList
	model     *model
	namespace string
	// connections counts the watches that were opened.
	connections atomic.Int64

	version string
	known   map[string]client.Object
}

func (w *witness) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// A new API server has forgotten the versions from before its start.
		if err := w.follow(ctx); apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			w.version = ""
		}
	}, 100*time.Millisecond)
}

func (w *witness) follow(ctx context.Context) error {
	if w.version == "" {
		if err := w.relist(ctx); err != nil {
			return err
		}
	}
	events, err := w.client.Watch(ctx, w.list, &client.ListOptions{Namespace: w.namespace, Raw: &metav1.ListOptions{ResourceVersion: w.version}})
	if err != nil {
		return err
	}
	defer events.Stop()
	w.connections.Add(1)
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object := event.Object.(client.Object)
		w.version = object.GetResourceVersion()
		if event.Type == watch.Deleted {
			delete(w.known, object.GetName())
			w.model.see(nil, []client.Object{object})
		} else {
			w.known[object.GetName()] = object
			w.model.see([]client.Object{object}, nil)
		}
	}
	return nil
}

func (w *witness) relist(ctx context.Context) error {
	list := w.list.DeepCopyObject().(client.ObjectList)
	if err := w.client.List(ctx, list, client.InNamespace(w.namespace)); err != nil {
		return err
	}
	var changed, gone []client.Object
	present := map[string]client.Object{}
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(client.Object)
		present[object.GetName()] = object
		if old := w.known[object.GetName()]; old == nil || old.GetResourceVersion() != object.GetResourceVersion() {
			changed = append(changed, object)
		}
		return nil
	}); err != nil {
		return err
	}
	for name, old := range w.known {
		if now := present[name]; now == nil || now.GetUID() != old.GetUID() {
			gone = append(gone, old)
		}
	}
	w.known, w.version = present, list.GetResourceVersion()
	w.model.see(changed, gone)
	return nil
}
