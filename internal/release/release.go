// Package release ends holds on an operator's word.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/health"
	"github.com/gpuwarden/gpuwarden/internal/kube"
	"github.com/gpuwarden/gpuwarden/internal/nvcre"
	"github.com/gpuwarden/gpuwarden/internal/store"
	"github.com/gpuwarden/gpuwarden/internal/text"
)

// Selector picks holds. An empty field picks any.
type Selector struct {
	Node string
	// Hold is a hold's id, code or check.
	Hold, Code, Driver string
}

// Item is one thing to release.
type Item struct {
	Node  string `json:"node"`
	Fault string `json:"fault"`
	// ID is empty for a certification failure that went to another system.
	ID string `json:"id,omitempty"`

	check, driver string
	codes         []string
}

// Plan is what a selector picked.
type Plan struct {
	Items []Item `json:"holds"`
	// Released says that the plan has been carried out.
	Released bool `json:"released"`
}

// Find returns the holds that a selector picks, those deferred or only observed too.
func Find(ctx context.Context, live client.Reader, selector Selector) (*Plan, error) {
	var all []Item
	if selector.Node != "" {
		node, nh, err := store.NodeAndHealth(ctx, live, selector.Node)
		if err != nil {
			return nil, store.WithRemedy(err)
		}
		if node == nil && nh == nil {
			return nil, fmt.Errorf("there is no node %q; 'gpuwarden status' lists the held ones", selector.Node)
		}
		all = itemsOf(selector.Node, node, nh)
	} else {
		nodes, healths, err := store.ListFleet(ctx, live)
		if err != nil {
			return nil, err
		}
		byName := map[string]*v1alpha1.NodeHealth{}
		for i := range healths {
			byName[healths[i].Name] = &healths[i]
		}
		for i := range nodes {
			all = append(all, itemsOf(nodes[i].Name, &nodes[i], byName[nodes[i].Name])...)
		}
	}
	plan := &Plan{Items: []Item{}}
	for _, item := range all {
		if item.named(selector.Hold) && item.named(selector.Code) && (selector.Driver == "" || selector.Driver == item.driver) {
			plan.Items = append(plan.Items, item)
		}
	}
	if len(plan.Items) == 0 && len(all) > 0 && selector.Node != "" {
		return nil, fmt.Errorf("node %s has no hold %q; it has:\n%s", selector.Node, cmp.Or(selector.Hold, selector.Code, selector.Driver), lines(all))
	}
	return plan, nil
}

func (i Item) named(name string) bool {
	number := strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(name), "s"), "xid"))
	return name == "" || name == i.ID || name == i.check || slices.Contains(i.codes, name) ||
		strings.Contains(strings.ToLower(name), "xid") && slices.Contains(i.codes, number)
}

// itemsOf lists all that can be released on a node. One of node and nh may be nil.
func itemsOf(name string, node *corev1.Node, nh *v1alpha1.NodeHealth) []Item {
	if node == nil {
		node = &corev1.Node{}
	}
	// An annotation that cannot be read adds nothing, and status reports it.
	record, _ := store.HoldsOf(node)
	certs, _ := nvcre.RecordOf(node)
	var items []Item
	add := func(f v1alpha1.Fault) {
		item := Item{Node: name, ID: f.Episode, Fault: health.Describe(&f), check: f.Check, codes: f.Codes}
		if f.Kernel != nil {
			item.driver = f.Kernel.Driver
		}
		items = append(items, item)
	}
	for _, f := range store.Standing(node, nh) {
		if f.Fatal || slices.ContainsFunc(record.Holds, func(h v1alpha1.Hold) bool { return h.Episode == f.Episode }) {
			add(f)
		}
	}
	for _, hold := range record.Holds {
		if !slices.ContainsFunc(items, func(i Item) bool { return i.ID == hold.Episode }) && (nh == nil || !health.Dismissed(nh.Spec.Releases, hold.Episode)) {
			add(v1alpha1.Fault{Episode: hold.Episode, Check: hold.Check, Codes: hold.Codes})
		}
	}
	for _, code := range certs.Codes {
		if nh == nil || !slices.ContainsFunc(nh.Spec.Faults, func(f v1alpha1.Fault) bool { return slices.Contains(f.Codes, code) && !f.StoreOnly }) {
			add(v1alpha1.Fault{Check: v1alpha1.CheckCertification, Codes: []string{code}})
		}
	}
	return items
}

// Apply records a release for each item. The controller does the rest. One node's
// failure does not stop the others.
func (p *Plan) Apply(ctx context.Context, live client.Client, reason string, now time.Time) error {
	review := &authenticationv1.SelfSubjectReview{}
	if err := live.Create(ctx, review); err != nil {
		return fmt.Errorf("asking the API server who you are: %w", store.WithRemedy(err))
	}
	var errs []error
	for rest := p.Items; len(rest) > 0; {
		count := slices.IndexFunc(rest, func(i Item) bool { return i.Node != rest[0].Node })
		if count < 0 {
			count = len(rest)
		}
		if err := releaseNode(ctx, live, rest[:count], v1alpha1.Release{By: review.Status.UserInfo.Username, Reason: reason}, now); err != nil {
			errs = append(errs, fmt.Errorf("%s was not released: %w", rest[0].Node, store.WithRemedy(err)))
		}
		rest = rest[count:]
	}
	p.Released = len(errs) == 0
	return errors.Join(errs...)
}

func releaseNode(ctx context.Context, live client.Client, items []Item, release v1alpha1.Release, now time.Time) error {
	var releases []v1alpha1.Release
	var codes []string
	for _, item := range items {
		if release.Episode, release.Fault = item.ID, item.Fault; item.ID == "" {
			release.Episode, codes = text.Digest(item.Fault, now.String()), append(codes, item.codes...)
		}
		releases = append(releases, release)
	}
	if len(codes) > 0 {
		if err := store.OnConflict(func() error { return unlist(ctx, live, items[0].Node, codes) }); err != nil {
			return err
		}
	}
	return store.UpdateSpec(ctx, live, items[0].Node, func(nh *v1alpha1.NodeHealth) error {
		store.AddReleases(nh, releases, now)
		return nil
	})
}

// unlist edits the certification annotation, as an operator could by hand.
func unlist(ctx context.Context, live client.Client, name string, codes []string) error {
	node := &corev1.Node{}
	if err := live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return err
	}
	record, err := nvcre.RecordOf(node)
	if err != nil {
		return err
	}
	after := node.DeepCopy()
	record.Codes = slices.DeleteFunc(record.Codes, func(code string) bool { return slices.Contains(codes, code) })
	record.WriteTo(after)
	return kube.PatchNode(ctx, live, node, after)
}

// Print writes the plan for people.
func (p *Plan) Print(out io.Writer) error {
	heading := "Would release " + text.Count(len(p.Items), "hold") + ":\n"
	switch {
	case len(p.Items) == 0:
		heading = "No hold matches, so there is nothing to release.\n"
	case p.Released:
		heading = "Released " + text.Count(len(p.Items), "hold") + ":\n"
	}
	_, err := io.WriteString(out, heading+lines(p.Items))
	return err
}

func lines(items []Item) string {
	var b strings.Builder
	for _, item := range items {
		fmt.Fprintln(&b, "  "+text.Printable(strings.TrimSpace(item.Node+"  "+item.Fault+"  "+item.ID)))
	}
	return b.String()
}
