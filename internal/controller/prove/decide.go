// Package prove tests a node with a one-node Certification: after a reboot,
// before its hold ends, or after it failed as one of a group.
package prove

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/internal/nvcre"
	"github.com/gpuwarden/gpuwarden/internal/store"
	"github.com/gpuwarden/gpuwarden/internal/text"
)

// subject is what a node is to be tested for.
type subject struct {
	key string
	// faults are those that a pass releases.
	faults []v1alpha1.Fault
	// failed holds, by variant, the Certifications to run again.
	failed map[string]nvcre.Ref
}

// subjectOf returns what to test a node for. Its key is empty if there is nothing.
func subjectOf(node *corev1.Node, nh *v1alpha1.NodeHealth, cfg config.Prove) subject {
	var s subject
	if node == nil || nh == nil || store.OptedOut(node) {
		return s
	}
	for _, f := range store.Standing(node, nh) {
		k := f.Kernel
		switch {
		case k == nil || !f.Fatal:
		case k.Rebooted == nil || nh.Status.Cursor == nil || k.Rebooted.ID != nh.Status.Cursor.BootID || k.Remedy == v1alpha1.RemedyReplace:
			// The node is not ready for a test that could pass it.
			return subject{}
		case cfg.Enabled:
			s.key, s.faults = "boot "+k.Rebooted.ID, append(s.faults, f)
		}
	}
	// A malformed record gives no entries, and status reports it.
	record, _ := nvcre.RecordOf(node)
	// The condition follows the taint, which the test must be told to tolerate.
	held := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == v1alpha1.CheckCertification && c.Status == corev1.ConditionTrue
	})
	if s.key != "" || !cfg.Reruns || !held {
		return s
	}
	var keys []string
	for _, entry := range record.Entries {
		// Only this reason is charged to every node of a group.
		if entry.State == nvcre.Raised && strings.HasSuffix(entry.Code, "/WorkloadFailed") && len(entry.Certifications) > 0 {
			if s.failed == nil {
				s.failed = map[string]nvcre.Ref{}
			}
			// The oldest, so that a rerun that fails too does not ask for another.
			s.failed[nvcre.Variant(entry.Code)] = entry.Certifications[0]
			keys = append(keys, string(entry.Certifications[0].UID))
		}
	}
	if len(keys) > 0 {
		s.key = "rerun " + text.Digest(slices.Compact(keys)...)
	}
	return s
}

// next returns the attempt to start, or nil.
func next(node string, s subject, last *v1alpha1.Proof, cfg config.Prove, now time.Time) *v1alpha1.Proof {
	attempt := 1
	if last != nil && last.For == s.key {
		if last.Outcome != v1alpha1.ProofInconclusive || last.Attempt >= cfg.Attempts {
			return nil
		}
		attempt = last.Attempt + 1
	}
	return &v1alpha1.Proof{
		For: s.key, Attempt: attempt, Started: metav1.NewTime(now), Outcome: v1alpha1.ProofRunning,
		Certification: text.ObjectName("prove-"+strings.ReplaceAll(node, ".", "-"), node, s.key, fmt.Sprint(attempt)),
	}
}

// result is what one category of a finished Certification says of the node.
type result struct {
	variant        string
	passed, failed bool
}

// judge gives the outcome of a finished Certification. It can fail, or succeed,
// without having run on the node at all.
func judge(results []result) (v1alpha1.ProofOutcome, string) {
	if i := slices.IndexFunc(results, func(r result) bool { return r.failed }); i >= 0 {
		return v1alpha1.ProofFailed, "the node failed " + results[i].variant
	}
	if i := slices.IndexFunc(results, func(r result) bool { return !r.passed }); i >= 0 {
		return v1alpha1.ProofInconclusive, results[i].variant + " gave no result for the node"
	}
	if len(results) == 0 {
		return v1alpha1.ProofInconclusive, "no test ran"
	}
	return v1alpha1.ProofPassed, ""
}
