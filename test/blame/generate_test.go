package blame

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	second = time.Second
	minute = time.Minute
)

var bodies = map[int]string{
	13:  "Graphics SM Warp Exception on (GPC 1, TPC 2, SM 0): Out Of Range Address",
	31:  "Ch 00000010, intr 00000000. MMU Fault: ENGINE GRAPHICS faulted @ 0x7f00_00000000",
	43:  "Ch 00000010",
	45:  "Ch 00000010",
	48:  "An uncorrectable double bit error (DBE) has been detected on GPU",
	62:  "0000(0000) 00000000 00000000",
	63:  "Row Remapper: New row marked for remapping",
	74:  "NVLink: fatal error detected on link 2",
	79:  "GPU has fallen off the bus.",
	92:  "High single-bit ECC error rate",
	94:  "Contained: SM (0x1). RST: No, D-RST: No",
	95:  "Uncontained: FBHUB. RST: Yes, D-RST: No",
	109: "Ch 00000010, errorString CTX SWITCH TIMEOUT",
	119: "Timeout after 6s of waiting for RPC response from GPU0 GSP!",
	145: "RLW Nonfatal XC0 i0 Link 03 (0x0 0x0)",
	149: "NETIR Fatal XC0 i0 Link 03 (0x0 0x0)",
	154: "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
}

// generator writes one scenario. The subject runs on GPU 0 of the first node.
type generator struct {
	*rand.Rand
	scenario
	home    *node
	subject *pod
	serial  int
}

func generate(random *rand.Rand) scenario {
	g := &generator{Rand: random}
	g.home = g.node(pick(g, whole, whole, whole, whole, whole, whole, timeSliced, timeSliced, namedMIG, opaqueMIG))
	g.home.noSocket = g.chance(2)
	if g.chance(4) {
		g.home.downAt, g.home.upAt = -g.between(second, minute), g.between(second, 5*minute)
	}
	g.subject = g.pod(g.home, 0, 0, -g.between(10*minute, 3*time.Hour))
	if g.home.layout != whole {
		for share := range 1 + g.IntN(2) {
			g.pod(g.home, 0, share+1, -g.between(10*minute, 3*time.Hour))
		}
	}
	pick(g, g.hardwareFails, g.hardwareFails, g.hardwareFails, g.hardwareFails,
		g.programFails, g.programFails, g.programFails, g.programFails, g.bothFail, g.stopped)()
	if g.home.layout == whole && g.chance(30) {
		g.gang(g.jobs[0])
	}
	g.noise()
	for _, n := range g.nodes {
		slices.SortStableFunc(n.lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
		// The log is read in order, now and then by an agent short of CPU.
		lag := g.between(time.Millisecond, pick(g, 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond, 10*second))
		for i := range n.lines {
			l := &n.lines[i]
			if l.read = l.at + lag; n.downAt <= l.read && l.read < n.upAt {
				l.read = n.upAt
			}
		}
	}
	g.home.noteDoubts(g.jobs)
	return g.scenario
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) between(low, high moment) moment { return low + moment(g.Int64N(int64(high-low))) }

func (g *generator) node(l layout) *node {
	n := &node{name: fmt.Sprint("node-", len(g.nodes)), layout: l, downAt: never, upAt: never}
	g.nodes = append(g.nodes, n)
	return n
}

func (g *generator) pod(n *node, gpu, share int, start moment) *pod {
	g.serial++
	p := &pod{
		// Names break ties, so they must not give the culprit away.
		name: fmt.Sprintf("pod-%03d-%d", g.IntN(1000), g.serial), namespace: fmt.Sprint("team-", g.serial),
		node: n, gpu: gpu, share: share, start: start, end: never, pid: 4000 + g.serial, shortLived: g.chance(25),
	}
	n.pods = append(n.pods, p)
	return p
}

func (g *generator) fail(p *pod, why cause, at moment, how ending) *job {
	p.end, p.ending = at, how
	g.jobs = append(g.jobs, &job{cause: why, pods: []*pod{p}})
	return g.jobs[len(g.jobs)-1]
}

// crash is how a program ends on a CUDA error, whoever caused it.
func (g *generator) crash() ending { return pick(g, exit1, exit1, exit1, aborted, killed) }

// xid prints a fault in a pod's GPU or, where the code allows, its MIG instance.
func (g *generator) xid(at moment, code int, p *pod, named bool) *line {
	l := line{at: at, gpu: p.gpu}
	where, process := address(p.gpu), pick(g, "", "pid='<unknown>', name=<unknown>, ")
	if p.node.layout >= namedMIG && slices.Contains([]int{13, 31, 43, 45, 94}, code) {
		where += fmt.Sprintf(" GPU-I:%02d", p.share+7)
	}
	if named {
		l.by, process = p, fmt.Sprintf("pid=%d, name=%s, ", p.pid, pick(g, "python3", "pt_main_thread", "a, Xid 79, b"))
	}
	l.text = fmt.Sprintf("NVRM: Xid (PCI:%s): %d, %s%s", where, code, process, bodies[code])
	p.node.lines = append(p.node.lines, l)
	return &p.node.lines[len(p.node.lines)-1]
}

func (g *generator) print(at moment, gpu int, format string, args ...any) *line {
	g.home.lines = append(g.home.lines, line{at: at, gpu: gpu, text: fmt.Sprintf(format, args...)})
	return &g.home.lines[len(g.home.lines)-1]
}

func (g *generator) sxid(at moment, code int, word string, severity int) {
	const head = "nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): %d, "
	g.print(at, fabric, head+"%s, Link 12 error", code, word)
	g.print(at, fabric, head+"Severity %d Engine instance 12 Sub-engine instance 00", code, severity)
}

// programXid prints what a bad kernel launch does.
func (g *generator) programXid(at moment, p *pod) {
	code := pick(g, 13, 31, 31, 43)
	if code == 13 {
		for range 1 + g.IntN(6) {
			g.xid(at, 13, p, false)
		}
		code = 43
	}
	g.xid(at, code, p, g.chance(90))
}

// breakdown prints a hardware fault with its cascade. It returns the pods that
// it dooms, and whether the GPU is known to stay unusable.
func (g *generator) breakdown(at moment) (victims []*pod, lasting bool) {
	p, named := g.subject, g.chance(50)
	code := pick(g, 79, 79, 79, 48, 62, 74, 95, 119, 149, 20034, 94, 94, 109)
	g.story += fmt.Sprint(", code ", code)
	g.home.broken = code != 94
	switch code {
	case 20034:
		g.sxid(at, code, "Fatal", 1)
	case 119:
		for i := range 1 + g.IntN(5) {
			g.print(at+moment(i)*6*second, 0, "NVRM: Xid (PCI:%s): 119, pid=900, name=nv-hostengine, %s", address(0), bodies[119]).byHost = true
		}
	default:
		g.xid(at, code, p, named)
	}
	switch code {
	case 79:
		g.print(at, 0, "NVRM: GPU %s.0: GPU has fallen off the bus.", address(0))
		if g.chance(30) {
			for gpu := range gpusPerNode {
				g.print(at+second, gpu, "NVRM: Xid (PCI:%s): 154, %s", address(gpu), bodies[154])
			}
		}
		if g.chance(10) {
			g.sxid(at+12*second, 20034, "Fatal", 1)
		}
	case 48:
		g.xid(at, 63, p, false)
		g.xid(at, 94, p, named)
	case 149:
		g.xid(at+second, 45, p, true).text += " caused by previous Xid 149"
	case 109:
		g.home.doubt = lone109
	}
	if code == 94 || code == 109 {
		return []*pod{p}, false
	}
	return g.home.on(0, 0), true
}

func (g *generator) hardwareFails() {
	g.story = pick(g, "prompt", "prompt", "prompt", "prompt", "prompt", "prompt", "prompt", "prompt",
		"hang", "hang", "late line", "late line", "user Xid first", "user Xid first", "no hardware line")
	if g.story == "no hardware line" {
		g.home.broken, g.home.doubt = true, pick(g, silent, disguised)
		if g.home.doubt == disguised {
			g.programXid(0, g.subject)
		}
		g.fail(g.subject, hardware, g.between(0, 10*second), g.crash()).doubt = g.home.doubt
		return
	}
	timing := g.story
	printed := map[string]moment{"late line": g.between(0, 150*second), "user Xid first": g.between(0, 50*second)}[timing]
	victims, lasting := g.breakdown(printed)
	for _, p := range victims {
		j := g.fail(p, hardware, g.between(0, 10*second), g.crash())
		switch {
		case timing == "hang":
			if p.end = g.between(minute, 90*minute); !lasting && p.end > 30*minute {
				j.doubt = longHang
			}
		case timing == "user Xid first":
			g.programXid(0, p)
		case timing == "prompt" && g.chance(50):
			g.programXid(g.between(0, p.end+1), p)
		}
		if p.end > printed && g.chance(40) {
			g.xid(p.end-1, 45, p, true)
		}
	}
	// The scheduler can beat the taint, or the hold can be over its budget.
	if g.chance(25) {
		next := g.pod(g.home, 0, 0, g.subject.end+g.between(2*second, minute))
		if lasting {
			g.fail(next, hardware, max(next.start, printed)+g.between(5*second, minute), exit1)
		}
	}
}

func (g *generator) programFails() {
	g.story = pick(g, "plain bug", "plain bug", "plain bug", "bad kernel", "bad kernel", "bad kernel", "bad kernel", "crash loop", "stuck kernel")
	p := g.subject
	j := g.fail(p, userCode, g.between(0, 10*second), g.crash())
	switch g.story {
	case "plain bug":
		p.ending = pick(g, exit1, exit1, exit1, oomKilled, aborted)
	case "bad kernel":
		if g.programXid(0, p); g.chance(3) {
			g.xid(second, 154, p, false)
			g.home.doubt = rebootRequest
		}
	case "crash loop":
		g.programXid(0, p)
		for range 1 + g.IntN(3) {
			next := g.pod(g.home, 0, 0, p.end+g.between(10*second, minute))
			if g.chance(70) {
				next.namespace = p.namespace
			}
			at := next.start + g.between(5*second, 3*minute)
			g.programXid(at, next)
			g.fail(next, userCode, at+g.between(0, 10*second), g.crash())
			p = next
		}
	case "stuck kernel":
		if g.xid(0, 109, p, true); g.chance(30) {
			next := g.pod(g.home, 0, 0, p.end+minute)
			if g.chance(70) {
				next.namespace = p.namespace
			} else {
				g.home.doubt = shared109
			}
			g.xid(next.start+5*minute, 109, next, true)
			g.fail(next, userCode, next.start+5*minute+second, g.crash())
		}
	}
	if g.chance(20) {
		g.xid(j.pods[0].end-1, 45, j.pods[0], true)
	}
}

// bothFail has a program's bug, and a GPU that would have ended it anyway.
func (g *generator) bothFail() {
	g.story = "bug and breakdown"
	g.programXid(-g.between(0, 8*minute), g.subject)
	victims, _ := g.breakdown(0)
	for _, p := range victims {
		g.fail(p, hardware, g.between(0, 10*second), pick(g, g.crash(), oomKilled))
	}
	g.jobs[0].cause = both
}

func (g *generator) stopped() {
	g.story = "stopped from outside"
	g.fail(g.subject, neither, second, pick(g, preempted, preempted, shutDown, killed))
	if g.chance(50) {
		g.xid(0, 45, g.subject, true)
	}
}

// gang gives a job peers on other nodes. They see only a broken collective.
func (g *generator) gang(j *job) {
	culprit := j.pods[0]
	for range 1 + g.IntN(3) {
		peer := g.pod(g.node(whole), 0, 0, culprit.start)
		peer.namespace = culprit.namespace
		switch timeout := pick(g, 10*minute, 30*minute); {
		case culprit.end > timeout:
			peer.end = timeout
		case g.chance(30):
			peer.end = max(culprit.end-g.between(0, 2*second), 0)
		case g.chance(50):
			peer.end = culprit.end + timeout
		default:
			peer.end, peer.ending = culprit.end+g.between(second, 30*second), killed
			g.xid(peer.end-1, 45, peer, true)
		}
		j.pods = append(j.pods, peer)
	}
}

// noise adds what happens on a node without ending the subject.
func (g *generator) noise() {
	at := -g.between(0, 2*time.Hour)
	switch g.IntN(20) {
	case 0:
		g.xid(at, 92, g.subject, false)
	case 1:
		g.xid(at, 63, g.subject, false)
	case 2:
		g.xid(at, 145, g.subject, false)
	case 3:
		g.sxid(at, 12028, "Non-fatal", 0)
	case 4:
		g.xid(0, 79, g.subject, false).forged = true
	case 5, 6:
		neighbour := g.pod(g.home, 1, 0, -3*time.Hour)
		at = g.between(-minute, minute)
		g.programXid(at, neighbour)
		g.fail(neighbour, userCode, at+g.between(0, 10*second), g.crash())
	case 7, 8:
		g.fail(g.pod(g.home, 1, 0, -3*time.Hour), userCode, g.between(-minute, minute), exit1)
	case 9:
		before := g.pod(g.home, 0, 0, g.subject.start-time.Hour)
		before.end, before.ending = g.subject.start-2*second, completed
		g.xid(before.end-minute, 31, before, true)
	case 10, 11:
		g.pod(g.home, 2, 0, -3*time.Hour)
	}
}
