// Package text makes strings from logs and users safe to store and to show.
package text

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clip returns valid UTF-8 of at most limit bytes, ending in "..." if it was cut.
func Clip(s string, limit int) string {
	s, limit = strings.ToValidUTF8(s, "\uFFFD"), max(limit, 0)
	if len(s) <= limit {
		return s
	}
	end := max(limit-len("..."), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "..."[:min(limit, len("..."))]
}

// Printable spells out whatever a terminal would act on and not show, such as
// escape sequences, newlines and changes of direction.
func Printable(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Digest returns a short, stable name for a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// ObjectName returns a valid Kubernetes name of at most 63 characters: as much
// of prefix as fits, then the digest of parts.
func ObjectName(prefix string, parts ...string) string {
	var labels []string
	for label := range strings.SplitSeq(prefix[:min(len(prefix), 46)], ".") {
		if label = strings.Trim(strings.Map(nameRune, label), "-"); label != "" {
			labels = append(labels, label)
		}
	}
	return strings.TrimPrefix(strings.Join(labels, ".")+"-"+Digest(parts...), "-")
}

func nameRune(r rune) rune {
	if r = unicode.ToLower(r); 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
		return r
	}
	return '-'
}

// Count returns a number with its noun, such as "1 GPU" or "2 GPUs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
