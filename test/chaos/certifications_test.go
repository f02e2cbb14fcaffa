package chaos

import (
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// nextSecond reports whether a Certification that finished now would be known to
// come after the last. Their times are in whole seconds.
func (h *host) nextSecond() bool { return time.Now().Unix() > h.certified.Unix() }

func failure(variant, node string) scenario.Outcome {
	return scenario.Outcome{Variant: variant, Failed: []config.FailedNode{{Name: node, Reason: "WorkloadFailed"}}}
}

func variantOf(code string) string { return strings.Split(code, "/")[0] }

func (r *run) certify(h *host, prefix string, outcome scenario.Outcome) client.Object {
	h.certified = time.Now()
	return r.Certify(r.name(prefix), h.certified, outcome)
}

func (r *run) failCertification(h *host) bool {
	code := pick(r, certCodes)
	// If a lifted failure's end is never seen, the next one carries on its episode.
	if h.failed[code] != nil || !h.nextSecond() || r.allowed(func() bool {
		return r.model.lifted.Has(holdsByCode(r.model.nodes[h.Name])[code].Episode) || h.pinned && !h.shown(code)
	}) {
		return false
	}
	r.model.with(func() { h.machine.faults[code].raise() })
	h.failed[code] = r.certify(h, "fail", failure(variantOf(code), h.Name))
	return true
}

// endFailure picks a certification failure, and tells the model that it ends.
func (r *run) endFailure(h *host) (code string, ok bool) {
	code = pick(r, certCodes)
	if ok = h.failed[code] != nil && h.nextSecond(); ok {
		r.model.with(h.machine.faults[code].end)
	}
	return code, ok
}

func (r *run) passCertification(h *host) bool {
	code, ok := r.endFailure(h)
	if ok {
		r.retire(h, code)
		r.spent = append(r.spent, r.certify(h, "pass", scenario.Outcome{Variant: variantOf(code), Passed: []string{h.Name}}))
	}
	return ok
}

func (r *run) deleteCertification(h *host) bool {
	code, ok := r.endFailure(h)
	if ok {
		r.Must(r.Client.Delete(r.Ctx(), h.failed[code]))
		delete(h.failed, code)
	}
	return ok
}

func (r *run) retire(h *host, code string) {
	if cert := h.failed[code]; cert != nil {
		r.spent = append(r.spent, cert)
		delete(h.failed, code)
	}
}

// removeCertifications keeps a long run from slowing down.
func (r *run) removeCertifications() {
	for _, cert := range r.spent {
		r.Must(r.Client.Delete(r.Ctx(), cert))
	}
	r.spent = nil
}
