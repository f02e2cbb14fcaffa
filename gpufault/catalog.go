package gpufault

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The failure codes that [Classify] can set.
const (
	CodeXidError         = "GpuXidError"
	CodeFallenOffBus     = "GpuFallenOffBus"
	CodeECCUncorrectable = "GpuEccUncorrectable"
	CodeRowRemapPending  = "GpuRowRemapPending"
	CodeNVLinkError      = "GpuNvlinkError"
	CodeGSPError         = "GpuGspError"
)

// Entry is what the catalogue says of one code.
type Entry struct {
	Kind Kind
	Code int
	// Name is the name in an Event message.
	Name string
	// Severity is the highest that an Event may state.
	Severity Severity
	// FailureCode is what a critical fault with this code sets.
	FailureCode string

	// Listed says whether NVIDIA's tables have the code. The fields below come
	// from them, and may be empty even so.
	Listed      bool
	Description string
	Mnemonic    string
	// Guidance is NVIDIA's immediate action for an Xid, such as RESET_GPU, and
	// its class for an SXid: fatal, always-fatal, non-fatal, other or unlisted.
	Guidance string
}

// wire holds the Xids whose name, severity or failure code is fixed by the
// Event format. An empty name is the catalogue's; an empty code, CodeXidError.
var wire = map[int]struct {
	name     string
	severity Severity
	code     string
}{
	13:  {"Graphics Engine Exception", SeverityUser, ""},
	31:  {"GPU memory page fault", SeverityUser, ""},
	32:  {"Invalid or corrupted push buffer stream", SeverityWarn, ""},
	38:  {"Driver firmware error", SeverityWarn, ""},
	43:  {"GPU stopped processing", SeverityUser, ""},
	45:  {"Preemptive cleanup, due to previous errors", SeverityUser, ""},
	46:  {"", SeverityCritical, ""},
	48:  {"Double Bit ECC Error", SeverityCritical, CodeECCUncorrectable},
	61:  {"Internal micro-controller breakpoint/warning", SeverityWarn, ""},
	62:  {"Internal micro-controller halt", SeverityCritical, ""},
	63:  {"ECC page retirement or row remapping recording event", SeverityCritical, CodeRowRemapPending},
	64:  {"ECC page retirement or row remapper recording failure", SeverityCritical, CodeRowRemapPending},
	68:  {"NVDEC0 Exception", SeverityWarn, ""},
	69:  {"Graphics Engine class error", SeverityWarn, ""},
	74:  {"NVLink Error", SeverityCritical, CodeNVLinkError},
	79:  {"GPU has fallen off the bus", SeverityCritical, CodeFallenOffBus},
	92:  {"High single-bit ECC error rate", SeverityWarn, ""},
	94:  {"Contained ECC error", SeverityCritical, CodeECCUncorrectable},
	95:  {"Uncontained ECC error", SeverityCritical, CodeECCUncorrectable},
	109: {"Context Switch Timeout Error", SeverityCritical, ""},
	110: {"", SeverityCritical, ""},
	119: {"GSP RPC Timeout", SeverityCritical, CodeGSPError},
	120: {"GSP Error", SeverityCritical, CodeGSPError},
	136: {"", SeverityCritical, ""},
	140: {"Unrecovered ECC Error", SeverityCritical, CodeECCUncorrectable},
	143: {"", SeverityCritical, ""},
	144: {"", SeverityCritical, CodeNVLinkError},
	145: {"", SeverityCritical, CodeNVLinkError},
	146: {"", SeverityCritical, CodeNVLinkError},
	147: {"", SeverityCritical, CodeNVLinkError},
	148: {"", SeverityCritical, CodeNVLinkError},
	149: {"", SeverityCritical, CodeNVLinkError},
	150: {"", SeverityCritical, CodeNVLinkError},
	151: {"", SeverityCritical, ""},
	154: {"GPU recovery action changed", SeverityWarn, ""},
	155: {"", SeverityCritical, ""},
	156: {"", SeverityCritical, ""},
	158: {"", SeverityCritical, ""},
}

var (
	//go:embed xids.tsv
	xidTable string
	//go:embed sxids.tsv
	sxidTable string

	xids  = sync.OnceValue(func() map[int]Entry { return readTable(Xid, xidTable) })
	sxids = sync.OnceValue(func() map[int]Entry { return readTable(SXid, sxidTable) })
)

// Lookup returns the entry for a code. Every code has one: an unknown Xid is a
// warning, and every SXid is critical.
func Lookup(kind Kind, code int) Entry {
	if entry, ok := table(kind)[code]; ok {
		return entry
	}
	return complete(Entry{Kind: kind, Code: code})
}

// Catalog returns the listed entries of one kind, by rising code.
func Catalog(kind Kind) []Entry {
	return slices.SortedFunc(maps.Values(table(kind)), func(a, b Entry) int { return a.Code - b.Code })
}

func table(kind Kind) map[int]Entry {
	if kind == SXid {
		return sxids()
	}
	return xids()
}

func readTable(kind Kind, text string) map[int]Entry {
	entries := map[int]Entry{}
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		code, err := strconv.Atoi(cells[0])
		if err != nil {
			continue // a comment
		}
		entry := Entry{Kind: kind, Code: code, Listed: true, Mnemonic: cells[2], Guidance: cells[3]}
		if cells[1] != "Unused" {
			entry.Description = cells[1]
		}
		entries[code] = complete(entry)
	}
	return entries
}

func complete(e Entry) Entry {
	if e.Kind == SXid {
		e.Name, e.Severity, e.FailureCode = "SXid "+strconv.Itoa(e.Code), SeverityCritical, CodeNVLinkError
		return e
	}
	fixed := wire[e.Code]
	e.Kind = Xid
	e.Name = cmp.Or(fixed.name, e.Description, "Xid "+strconv.Itoa(e.Code))
	e.Severity = cmp.Or(fixed.severity, SeverityWarn)
	e.FailureCode = cmp.Or(fixed.code, CodeXidError)
	return e
}
