package kube

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const indexName = "gpuwarden"

// Index finds cached objects by a key. Unlike a cache's own List it copies
// nothing, and T may be whatever the cache's transform returns.
type Index[T client.Object] struct {
	Informer toolscache.SharedIndexInformer
}

// SharedInformer returns a kind's informer, whose store can be read without copying.
func SharedInformer(ctx context.Context, informers cache.Informers, kind client.Object) (toolscache.SharedIndexInformer, error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, fmt.Errorf("a %T cannot be read directly", informer)
	}
	return shared, nil
}

// NewIndex indexes a kind. A kind can have one such index.
func NewIndex[T client.Object](ctx context.Context, informers cache.Informers, kind client.Object, key func(T) string) (*Index[T], error) {
	shared, err := SharedInformer(ctx, informers, kind)
	if err != nil {
		return nil, err
	}
	return &Index[T]{shared}, shared.AddIndexers(toolscache.Indexers{indexName: func(object any) ([]string, error) {
		return []string{key(object.(T))}, nil
	}})
}

// Find returns the objects with a key. They are the cache's own.
func (x *Index[T]) Find(key string) []T {
	objects, _ := x.Informer.GetIndexer().ByIndex(indexName, key) // the index exists
	found := make([]T, len(objects))
	for i, object := range objects {
		found[i] = object.(T)
	}
	return found
}

// AnyIn reports whether a namespace has any object.
func (x *Index[T]) AnyIn(namespace string) bool {
	objects, _ := x.Informer.GetIndexer().ByIndex(toolscache.NamespaceIndex, namespace) // every cache has that index
	return len(objects) > 0
}
