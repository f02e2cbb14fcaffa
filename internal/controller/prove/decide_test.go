package prove

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/internal/nvcre"
)

func TestWhatANodeIsTestedFor(t *testing.T) {
	xid := func(episode, rebooted string, remedy v1alpha1.Remedy) v1alpha1.Fault {
		f := v1alpha1.Fault{Episode: episode, Check: v1alpha1.CheckXid, Fatal: remedy != "", Kernel: &v1alpha1.KernelFault{Remedy: remedy}}
		if rebooted != "" {
			f.Kernel.Rebooted = &v1alpha1.Boot{ID: rebooted}
		}
		return f
	}
	failed := func(code string, status corev1.ConditionStatus) (node corev1.Node) {
		entry := nvcre.Entry{Code: code, State: nvcre.Raised, Certifications: []nvcre.Ref{{Name: "group"}, {Name: "rerun"}}}
		nvcre.NodeRecord{Codes: []string{code}, Entries: []nvcre.Entry{entry}}.WriteTo(&node)
		node.Status.Conditions = []corev1.NodeCondition{{Type: v1alpha1.CheckCertification, Status: status}}
		return node
	}
	var optedOut corev1.Node
	optedOut.Labels = map[string]string{v1alpha1.LabelManaged: "false"}
	type faults = []v1alpha1.Fault
	rebooted, group := xid("a", "now", v1alpha1.RemedyReboot), failed("x/WorkloadFailed", corev1.ConditionTrue)
	both := config.Prove{Enabled: true, Reruns: true}

	for name, tc := range map[string]struct {
		node   corev1.Node
		faults faults
		cfg    config.Prove
		// want is the key's first word, then the episodes or the Certifications.
		want string
	}{
		"a well node":                      {cfg: both},
		"every hold that the reboot left":  {faults: faults{rebooted, xid("warning", "", ""), xid("b", "now", v1alpha1.RemedyReset)}, cfg: both, want: "boot a b"},
		"not before a reboot":              {faults: faults{xid("a", "", v1alpha1.RemedyReboot)}, cfg: both},
		"not with a new fault since":       {faults: faults{rebooted, xid("b", "", v1alpha1.RemedyReset)}, cfg: both},
		"not in a boot that lacks a GPU":   {faults: faults{xid("a", "earlier", v1alpha1.RemedyReboot)}, cfg: both},
		"not a card that must be replaced": {faults: faults{xid("a", "now", v1alpha1.RemedyReplace)}, cfg: both},
		"not if it has opted out":          {node: optedOut, faults: faults{rebooted}, cfg: both},
		"not with reruns alone":            {faults: faults{rebooted}, cfg: config.Prove{Reruns: true}},
		"a reboot comes before a rerun":    {node: group, faults: faults{rebooted}, cfg: both, want: "boot a"},
		"a rerun is of the oldest failure": {node: group, cfg: both, want: "rerun group"},
		"no rerun unless asked for":        {node: group, cfg: config.Prove{Enabled: true}},
		"no rerun before the taint":        {node: failed("x/WorkloadFailed", corev1.ConditionFalse), cfg: both},
		"no rerun of a missed threshold":   {node: failed("x/ThresholdViolation", corev1.ConditionTrue), cfg: both},
	} {
		t.Run(name, func(t *testing.T) {
			s := subjectOf(&tc.node, &v1alpha1.NodeHealth{Status: v1alpha1.NodeHealthStatus{Faults: tc.faults, Cursor: &v1alpha1.Cursor{BootID: "now"}}}, tc.cfg)
			got, _, _ := strings.Cut(s.key, " ")
			for _, f := range s.faults {
				got += " " + f.Episode
			}
			for _, ref := range s.failed {
				got += " " + ref.Name
			}
			if got != tc.want {
				t.Errorf("the subject is %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAttemptsAreBounded(t *testing.T) {
	for name, tc := range map[string]struct {
		last *v1alpha1.Proof
		// want is 0 for no attempt.
		want int
	}{
		"the first":                      {nil, 1},
		"again after no result":          {&v1alpha1.Proof{For: "boot", Attempt: 1, Outcome: v1alpha1.ProofInconclusive}, 2},
		"none past the limit":            {&v1alpha1.Proof{For: "boot", Attempt: 2, Outcome: v1alpha1.ProofInconclusive}, 0},
		"none after a failure":           {&v1alpha1.Proof{For: "boot", Attempt: 1, Outcome: v1alpha1.ProofFailed}, 0},
		"none after a pass":              {&v1alpha1.Proof{For: "boot", Attempt: 1, Outcome: v1alpha1.ProofPassed}, 0},
		"another boot starts from fresh": {&v1alpha1.Proof{For: "earlier", Attempt: 2, Outcome: v1alpha1.ProofFailed}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			got := 0
			if proof := next("n", subject{key: "boot"}, tc.last, config.Prove{Attempts: 2}, time.Now()); proof != nil {
				got = proof.Attempt
			}
			if got != tc.want {
				t.Errorf("attempt %d is next, want %d", got, tc.want)
			}
		})
	}
}

func TestEachAttemptHasItsOwnShortName(t *testing.T) {
	long, seen := strings.Repeat("rack-1.", 30), map[string]bool{}
	for _, node := range []string{long + "a", long + "b"} {
		for _, key := range []string{"boot 1", "boot 2"} {
			for attempt := range 2 {
				last := &v1alpha1.Proof{For: key, Attempt: attempt, Outcome: v1alpha1.ProofInconclusive}
				name := next(node, subject{key: key}, last, config.Prove{Attempts: 2}, time.Now()).Certification
				if problems := validation.IsDNS1123Label(name); seen[name] || len(problems) > 0 {
					t.Errorf("%s is taken or invalid: %v", name, problems)
				}
				seen[name] = true
			}
		}
	}
}

func TestOnlyAPassOfEveryTestIsAPass(t *testing.T) {
	type verdict struct {
		Outcome v1alpha1.ProofOutcome
		Message string
	}
	passed, failed, silent := result{variant: "x", passed: true}, result{variant: "y", failed: true}, result{variant: "z"}
	for want, results := range map[verdict][]result{
		{v1alpha1.ProofPassed, ""}:                                    {passed, passed},
		{v1alpha1.ProofFailed, "the node failed y"}:                   {passed, silent, failed},
		{v1alpha1.ProofInconclusive, "z gave no result for the node"}: {passed, silent},
		{v1alpha1.ProofInconclusive, "no test ran"}:                   nil,
	} {
		var got verdict
		got.Outcome, got.Message = judge(results)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("judge(%v) (-want +got):\n%s", results, diff)
		}
	}
}
