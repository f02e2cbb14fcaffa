package store

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
)

// ListFleet reads all Nodes and NodeHealths for a command.
func ListFleet(ctx context.Context, live client.Reader) ([]corev1.Node, []v1alpha1.NodeHealth, error) {
	var nodes corev1.NodeList
	var healths v1alpha1.NodeHealthList
	err := live.List(ctx, &healths)
	if err == nil {
		err = live.List(ctx, &nodes)
	}
	return nodes.Items, healths.Items, WithRemedy(err)
}

// WithRemedy adds to an API error what an operator can do about it.
func WithRemedy(err error) error {
	switch {
	case err == nil:
		return nil
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%w; gpuwarden is not installed in this cluster, so install its chart or check --context", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; ask to be bound to the ClusterRole gpuwarden-operator", err)
	}
	return fmt.Errorf("%w; check that the cluster can be reached, and try again", err)
}
