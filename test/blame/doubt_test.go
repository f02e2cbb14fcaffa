package blame

import (
	"cmp"
	"slices"
	"strings"
)

// noteDoubts adds the doubts that depend on when the agent read each line.
func (n *node) noteDoubts(jobs []*job) {
	for _, j := range jobs {
		if (j.cause == hardware || j.cause == both) && j.doubt == decidable {
			j.doubt = n.doubtAbout(j)
		}
	}
}

func (n *node) doubtAbout(j *job) doubt {
	culprit := j.pods[0]
	failed := slices.MinFunc(j.pods, func(a, b *pod) int { return cmp.Compare(a.end, b.end) }).end.Truncate(second)
	lines := slices.DeleteFunc(slices.Clone(n.lines), func(l line) bool { return l.at < 0 || l.forged || l.gpu > 0 })
	first := lines[slices.IndexFunc(lines, ofHardware)]
	named := slices.ContainsFunc(n.lines, func(l line) bool { return l.by == culprit && culprit.processAt(l.read) })
	followed := slices.ContainsFunc(n.pods, func(p *pod) bool {
		return p.gpu == culprit.gpu && p.share == culprit.share && p.start > culprit.start && p.start.Truncate(second) <= n.dated(first)
	})
	foreshadowed := !ofHardware(lines[0]) && n.dated(lines[0]) <= culprit.end
	switch {
	case n.dated(first)-failed > 2*minute:
		return tooLate
	case followed && !foreshadowed:
		return nextTenant
	case culprit.end <= n.upAt && n.upAt != never:
		return unwatched
	case n.noSocket && !named && first.gpu != fabric:
		return noKubelet
	case n.layout == opaqueMIG && !named && first.gpu != fabric:
		return unplaced
	}
	return decidable
}

func ofHardware(l line) bool {
	return l.gpu == fabric || !slices.ContainsFunc([]string{"13", "31", "43", "45", "154"}, func(code string) bool {
		return strings.Contains(l.text, "): "+code+",")
	})
}

// dated returns the time that the agent gives a line. The kernel's clock drifts,
// so only a replayed line is dated by it.
func (n *node) dated(l line) moment {
	if l.read == n.upAt {
		return l.at
	}
	return l.read
}
