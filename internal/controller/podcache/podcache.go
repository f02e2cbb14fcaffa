// Package podcache keeps every pod of the cluster in little memory. Any pod can
// be a failed job's peer, so none can be left out, yet few are ever looked at.
package podcache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gpuwarden/gpuwarden/internal/health"
	"github.com/gpuwarden/gpuwarden/internal/kube"
)

// Pod is a trimmed pod, encoded. Of its metadata only the identity is set.
type Pod struct {
	metav1.PartialObjectMetadata
	// Family is as [health.FamilyKey] gives it.
	Family, Node string

	encoded []byte
}

// Pack is the cache transform for pods.
func Pack(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	kube.TrimPod(pod)
	packed := &Pod{Family: health.FamilyKey(pod), Node: pod.Spec.NodeName}
	packed.Namespace, packed.Name, packed.UID, packed.ResourceVersion = pod.Namespace, pod.Name, pod.UID, pod.ResourceVersion
	pod.Namespace, pod.Name, pod.UID, pod.ResourceVersion = "", "", "", ""
	var err error
	packed.encoded, err = pod.Marshal()
	return packed, err
}

// Unpack returns a new copy of the trimmed pod.
func (p *Pod) Unpack() *corev1.Pod {
	pod := &corev1.Pod{}
	utilruntime.Must(pod.Unmarshal(p.encoded)) // Pack wrote it
	pod.Namespace, pod.Name, pod.UID, pod.ResourceVersion = p.Namespace, p.Name, p.UID, p.ResourceVersion
	return pod
}

// Cache reads the pods of a manager whose transform for them is [Pack].
type Cache struct {
	index *kube.Index[*Pod]
}

// New starts following pods.
func New(ctx context.Context, informers cache.Informers) (*Cache, error) {
	index, err := kube.NewIndex(ctx, informers, &corev1.Pod{}, func(p *Pod) string { return p.Family })
	return &Cache{index}, err
}

// Get returns the named pod, or nil.
func (c *Cache) Get(key client.ObjectKey) *Pod {
	object, _, _ := c.index.Informer.GetStore().GetByKey(toolscache.NewObjectName(key.Namespace, key.Name).String()) // memory cannot fail
	pod, _ := object.(*Pod)
	return pod
}

// Family returns the pods of a family.
func (c *Cache) Family(key string) []*Pod { return c.index.Find(key) }

// Source gives a controller the pods' changes. Each object is a *Pod.
func (c *Cache) Source(h handler.EventHandler) source.Source {
	return &source.Informer{Informer: c.index.Informer, Handler: h}
}
