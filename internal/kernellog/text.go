package kernellog

import (
	"strconv"
	"strings"
)

const (
	blanks    = " \t"
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
)

// NormalizePCI returns an address as lower-case dddd:bb:dd.f. It takes the
// driver's forms, with or without "PCI:" and the function, and nvidia-smi's.
func NormalizePCI(address string) (string, bool) {
	address, function, hasFunction := strings.Cut(strings.TrimPrefix(address, "PCI:"), ".")
	if !hasFunction {
		function = "0"
	}
	domain, rest, _ := strings.Cut(address, ":")
	bus, device, _ := strings.Cut(rest, ":")
	if len(domain) < 4 || len(bus) != 2 || len(device) != 2 || !onlyOf(function, "01234567", 1) ||
		!onlyOf(domain, hexDigits, 8) || !onlyOf(bus, hexDigits, 2) || !onlyOf(device, hexDigits, 2) {
		return "", false
	}
	for len(domain) > 4 && domain[0] == '0' {
		domain = domain[1:]
	}
	return strings.ToLower(domain + ":" + rest + "." + function), true
}

// IsUUID reports whether text has the form of a GPU's UUID. The driver prints
// question marks for one that it could not read.
func IsUUID(text string) bool {
	rest, ok := strings.CutPrefix(text, "GPU-")
	return ok && onlyOf(rest, hexDigits+"-", 64)
}

// DriverVersion returns the first word of text that looks like 570.86.15.
func DriverVersion(text string) string {
	for word := range strings.FieldsSeq(text) {
		if strings.Contains(word, ".") && word[0] != '.' && onlyOf(word, digits+".", 32) {
			return word
		}
	}
	return ""
}

// cutWords removes the words from the front of text, with any blanks around
// them, since pastes add padding. If one is missing it returns text unchanged.
func cutWords(text string, words ...string) (string, bool) {
	rest := text
	for _, word := range words {
		var ok bool
		if rest, ok = strings.CutPrefix(trimBlanks(rest), word); !ok {
			return text, false
		}
	}
	// A name starts right after its key, blanks included.
	if strings.HasSuffix(words[len(words)-1], "=") {
		return rest, true
	}
	return trimBlanks(rest), true
}

func trimBlanks(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// cutNumber reads a leading decimal number of at most 31 bits.
func cutNumber(text string) (n int, rest string, ok bool) {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	if end == 0 {
		return 0, text, false
	}
	value, err := strconv.ParseInt(text[:end], 10, 32)
	if err != nil {
		return 0, text, false
	}
	return int(value), text[end:], true
}

func firstWord(text string) string {
	if end := strings.IndexAny(text, " \t\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}

// onlyOf reports whether text is 1 to limit bytes, all of them in set.
func onlyOf(text, set string, limit int) bool {
	for i := range len(text) {
		if strings.IndexByte(set, text[i]) < 0 {
			return false
		}
	}
	return text != "" && len(text) <= limit
}
