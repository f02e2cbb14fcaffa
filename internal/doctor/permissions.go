package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/internal/nvcre"
)

// Permission is something that one of gpuwarden's service accounts must be allowed.
type Permission struct {
	Account, Verb, Group, Resource string
	// Namespace is empty for the whole cluster.
	Namespace string
}

func (p Permission) String() string {
	words := fmt.Sprintf("%s may not %s %s", p.Account, p.Verb, strings.TrimSuffix(p.Resource+"."+p.Group, "."))
	if p.Namespace != "" {
		words += " in " + p.Namespace
	}
	return words
}

// needed lists what the agent and the controller cannot work without. cfg may be nil.
func needed(namespace string, cfg *config.Config) []Permission {
	const coordination, events = "coordination.k8s.io", "events.k8s.io"
	ours := v1alpha1.GroupVersion.Group
	var all []Permission
	need := func(account, verbs, group, resource, namespace string) {
		for verb := range strings.FieldsSeq(verbs) {
			all = append(all, Permission{account, verb, group, resource, namespace})
		}
	}
	need(agentAccount, "list watch", "", "pods", "")
	need(agentAccount, "patch", "", "pods/status", "")
	need(agentAccount, "get create patch", events, "events", "")
	need(agentAccount, "get list watch create", ours, "nodehealths", "")
	need(agentAccount, "update", ours, "nodehealths/status", "")
	need(agentAccount, "create patch", coordination, "leases", namespace)

	need(controllerAccount, "get list watch patch", "", "nodes", "")
	need(controllerAccount, "patch", "", "nodes/status", "")
	need(controllerAccount, "list watch", "", "pods", "")
	need(controllerAccount, "patch", "", "pods/status", "")
	need(controllerAccount, "create", "", "events", "")
	need(controllerAccount, "list watch", events, "events", "")
	need(controllerAccount, "get", "batch", "jobs", "")
	need(controllerAccount, "get list watch create patch delete", ours, "nodehealths", "")
	need(controllerAccount, "list watch create patch delete", ours, "verdicts", "")
	need(controllerAccount, "get list watch create update", coordination, "leases", namespace)
	if cfg == nil {
		return all
	}
	if cfg.Certification.Enabled {
		need(controllerAccount, "list watch patch", nvcre.Resource.Group, nvcre.Resource.Resource, "")
		if len(cfg.Certification.Namespaces) == 0 {
			need(controllerAccount, "get", "", "configmaps", "")
		}
		for _, trusted := range cfg.Certification.Namespaces {
			need(controllerAccount, "get", "", "configmaps", trusted)
		}
	}
	if cfg.Prove.Enabled || cfg.Prove.Reruns {
		need(controllerAccount, "create delete", nvcre.Resource.Group, nvcre.Resource.Resource, cfg.Prove.Namespace)
	}
	if slices.ContainsFunc(cfg.Rulesets, func(r config.Ruleset) bool { return r.Evict != nil }) {
		need(controllerAccount, "create", "", "pods/eviction", "")
		need(controllerAccount, "patch", "", "pods", "")
	}
	if slices.ContainsFunc(cfg.Rulesets, func(r config.Ruleset) bool { return r.Evict != nil && r.Evict.ForceDeleteAfter != nil }) {
		need(controllerAccount, "delete", "", "pods", "")
	}
	return all
}

func permissions(in Input) []Problem {
	var denied []string
	for _, p := range in.Denied {
		denied = append(denied, p.String())
	}
	return about(CheckRBAC, denied, "gpuwarden lacks permissions that it needs", reinstall)
}
