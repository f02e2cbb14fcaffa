package chaos

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
)

// outstanding returns what must still happen, now that no more steps are taken.
func (m *model) outstanding() error {
	var errs []error
	for uuid, c := range m.machines {
		if c.retired {
			continue
		}
		node, nh := m.nodes[c.node], m.healths[c.node]
		if node == nil || nh == nil || node.Status.NodeInfo.SystemUUID != uuid || nh.Spec.Machine.SystemUUID != uuid {
			errs = append(errs, fmt.Errorf("%s: its machine is not known", c.node))
		} else if err := errors.Join(m.faultsOutstanding(c, nh), m.holdsOutstanding(c, node, nh), conditionsOutstanding(c, node)); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.node, err))
		}
	}
	for name, a := range m.attempts {
		if a.failed && a.culprit != "" && (a.verdict == nil || !a.verdict.Spec.Confirmed) {
			errs = append(errs, fmt.Errorf("%s has no confirmed Verdict", name))
		}
	}
	return errors.Join(errs...)
}

// stored returns how many records of a machine's present boot its NodeHealth
// covers, or -1 if that is still of another boot.
func (m *model) stored(c *machine) int {
	if nh := m.healths[c.node]; nh != nil && nh.Status.Cursor != nil && nh.Status.Cursor.BootID == c.boot {
		return int(nh.Status.Cursor.Next)
	}
	return -1
}

func (m *model) faultsOutstanding(c *machine, nh *v1alpha1.NodeHealth) error {
	if stored, due := m.stored(c), m.logs[c.boot].due; stored < due || !nh.Status.MachineSince.Equal(nh.Spec.Machine.Since) {
		return fmt.Errorf("its agent has stored %d of %d records, for the machine of %v", stored, due, nh.Status.MachineSince)
	}
	var codes []string
	for _, f := range slices.Concat(nh.Status.Faults, nh.Spec.Faults) {
		if slices.ContainsFunc(nh.Spec.Releases, func(r v1alpha1.Release) bool { return r.Episode == f.Episode && !r.KeepCondition }) {
			return fmt.Errorf("%v is released, but has not ended", f.Codes)
		}
		if f.Fatal {
			codes = append(codes, codeOf(f.Codes))
		}
	}
	if slices.Sort(codes); !slices.Equal(codes, c.active()) {
		return fmt.Errorf("its faults are %v, not %v", codes, c.active())
	}
	return nil
}

func (m *model) holdsOutstanding(c *machine, node *corev1.Node, nh *v1alpha1.NodeHealth) error {
	holds := holdsByCode(node)
	for code, f := range c.faults {
		switch hold, has := holds[code]; {
		case has != f.active || f.lifted != (hold.State == v1alpha1.HoldLifted):
			return fmt.Errorf("the hold for %s is %q, but its fault is %+v", code, hold.State, *f)
		case has && !slices.ContainsFunc(slices.Concat(nh.Status.Faults, nh.Spec.Faults), func(f v1alpha1.Fault) bool { return f.Episode == hold.Episode }):
			return fmt.Errorf("the hold for %s is of an earlier episode", code)
		case hold.State == v1alpha1.HoldDeferred && len(m.heldBy(hold.Ruleset)) < budget:
			return fmt.Errorf("the hold for %s is deferred, though %s has room", code, hold.Ruleset)
		}
	}
	return nil
}

func conditionsOutstanding(c *machine, node *corev1.Node) error {
	for _, check := range []string{gpuLost.check, certification.check} {
		want := slices.ContainsFunc(c.active(), func(code string) bool { return rules[code].check == check })
		if got := isTrue(node, check); got != want {
			return fmt.Errorf("%s is %v, with the faults %v", check, got, c.active())
		}
	}
	return nil
}

func isTrue(node *corev1.Node, check string) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return string(c.Type) == check && c.Status == corev1.ConditionTrue
	})
}
