// Package store reads and writes what gpuwarden keeps about nodes in the API
// server, for the controller and the commands.
package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/health"
	"github.com/gpuwarden/gpuwarden/internal/text"
)

// maxPastReleases bounds the releases kept only as a record.
const maxPastReleases = 64

// OnConflict repeats a read-modify-write that lost a race.
func OnConflict(attempt func() error) error {
	backoff := wait.Backoff{Steps: 8, Duration: 2 * time.Millisecond, Factor: 2, Jitter: 0.5}
	return retry.OnError(backoff, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, attempt)
}

// UpdateSpec changes a NodeHealth's spec under an optimistic lock, creating the
// object if need be. The client must not read from a cache.
func UpdateSpec(ctx context.Context, live client.Client, node string, change func(*v1alpha1.NodeHealth) error) error {
	err := OnConflict(func() error {
		nh := &v1alpha1.NodeHealth{ObjectMeta: metav1.ObjectMeta{Name: node}}
		if err := live.Get(ctx, client.ObjectKeyFromObject(nh), nh); client.IgnoreNotFound(err) != nil {
			return err
		}
		before := nh.DeepCopy()
		switch err := change(nh); {
		case err != nil || equality.Semantic.DeepEqual(before.Spec, nh.Spec):
			return err
		case nh.UID == "":
			return live.Create(ctx, nh)
		}
		return live.Patch(ctx, nh, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return fmt.Errorf("updating NodeHealth %s: %w", node, err)
	}
	return nil
}

// AddReleases appends the releases that say something new.
func AddReleases(nh *v1alpha1.NodeHealth, releases []v1alpha1.Release, now time.Time) {
	for _, release := range releases {
		if old := health.ReleaseOf(nh.Spec.Releases, release.Episode); old == nil || old.KeepCondition && !release.KeepCondition {
			release.At = metav1.NewMicroTime(now)
			release.By, release.Fault, release.Reason = text.Clip(release.By, 512), text.Clip(release.Fault, 512), text.Clip(release.Reason, 1024)
			nh.Spec.Releases = append(nh.Spec.Releases, release)
		}
	}
	PruneReleases(nh, now)
}

// PruneReleases drops old releases, but never one whose fault is still active.
func PruneReleases(nh *v1alpha1.NodeHealth, now time.Time) {
	active := health.Active(nh)
	var kept []v1alpha1.Release
	past := 0
	for _, release := range slices.Backward(nh.Spec.Releases) {
		if !slices.ContainsFunc(active, func(f v1alpha1.Fault) bool { return f.Episode == release.Episode }) {
			if past++; past > maxPastReleases || now.Sub(release.At.Time) > health.HistoryAge {
				continue
			}
		}
		kept = append(kept, release)
	}
	slices.Reverse(kept)
	nh.Spec.Releases = kept
}

// SameMachine reports whether a Node could be the machine on record. A provider
// id can arrive after the Node does, so only what both have is compared.
func SameMachine(machine v1alpha1.Machine, node *corev1.Node) bool {
	if machine.ProviderID != "" && node.Spec.ProviderID != "" {
		return machine.ProviderID == node.Spec.ProviderID
	}
	uuid := node.Status.NodeInfo.SystemUUID
	return machine.SystemUUID == "" || uuid == "" || machine.SystemUUID == uuid
}

// Get returns the named object, or nil if there is none.
func Get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// NodeAndHealth returns a Node and its NodeHealth. Either may be nil.
func NodeAndHealth(ctx context.Context, reader client.Reader, name string) (*corev1.Node, *v1alpha1.NodeHealth, error) {
	node, err := Get[corev1.Node](ctx, reader, client.ObjectKey{Name: name})
	if err != nil {
		return nil, nil, fmt.Errorf("reading Node %s: %w", name, err)
	}
	nh, err := Get[v1alpha1.NodeHealth](ctx, reader, client.ObjectKey{Name: name})
	if err != nil {
		return nil, nil, fmt.Errorf("reading NodeHealth %s: %w", name, err)
	}
	return node, nh, nil
}

// ReplacedAt returns when a Node's machine took over its name from another, or
// the zero time. nh may be nil.
func ReplacedAt(nh *v1alpha1.NodeHealth, node *corev1.Node, now time.Time) time.Time {
	if nh == nil {
		return time.Time{}
	}
	var recorded time.Time
	if nh.Spec.Machine.Since != nil {
		recorded = nh.Spec.Machine.Since.Time
	}
	created := node.CreationTimestamp.Time
	switch {
	case SameMachine(nh.Spec.Machine, node):
		return recorded
	case created.After(recorded) && !created.Before(nh.CreationTimestamp.Time):
		return created
	case now.Sub(recorded) < time.Second:
		// The time is stored in whole seconds, and must differ for each machine.
		return recorded.Add(time.Second)
	}
	return now
}
