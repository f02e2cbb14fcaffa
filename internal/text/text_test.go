package text_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/gpuwarden/gpuwarden/internal/text"
)

func TestStrings(t *testing.T) {
	// The start of the SHA-256 of "abc". Stored names depend on it.
	const abc = "ba7816bf8f01cfea"
	for name, tc := range map[string]struct{ got, want string }{
		"Clip leaves what fits":              {text.Clip("abcde", 5), "abcde"},
		"Clip counts its own dots":           {text.Clip("abcdef", 5), "ab..."},
		"Clip cuts between characters":       {text.Clip("aéééé", 5), "a..."},
		"Clip repairs invalid bytes":         {text.Clip("a\xff", 5), "a\ufffd"},
		"Clip with no room for the dots":     {text.Clip("abcdef", 2), ".."},
		"Clip with less than no room":        {text.Clip("abcdef", -1), ""},
		"Printable leaves plain text":        {text.Printable("é \"x\" \ufffd"), "é \"x\" \ufffd"},
		"Printable spells out controls":      {text.Printable("\x1b[2J\r\n\u202e\xff"), `\x1b[2J\r\n\u202e\xff`},
		"Digest is stable":                   {text.Digest("abc"), abc},
		"ObjectName keeps a valid prefix":    {text.ObjectName("a.b-c", "abc"), "a.b-c-" + abc},
		"ObjectName cuts to a valid end":     {text.ObjectName(strings.Repeat("a", 45)+".bcd", "abc"), strings.Repeat("a", 45) + "-" + abc},
		"ObjectName repairs a prefix":        {text.ObjectName("GPU_Check", "abc"), "gpu-check-" + abc},
		"ObjectName can do without a prefix": {text.ObjectName("", "abc"), abc},
		"Count of none":                      {text.Count(0, "GPU"), "0 GPUs"},
		"Count of one":                       {text.Count(1, "GPU"), "1 GPU"},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %q, want %q", name, tc.got, tc.want)
		}
	}
}

func TestDigestTellsWhereThePartsDivide(t *testing.T) {
	if text.Digest("ab", "c") == text.Digest("a", "bc") {
		t.Error("two lists have one digest")
	}
}

func TestAnyInputIsMadeSafe(t *testing.T) {
	bytes := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.OneOf(bytes, rapid.String(), rapid.StringMatching(`[a.-]{0,70}`)).Draw(t, "s")
		limit := rapid.IntRange(0, 20).Draw(t, "limit")
		if got := text.Clip(s, limit); len(got) > limit || !utf8.ValidString(got) {
			t.Errorf("Clip() = %q", got)
		}
		if got := text.Printable(s); !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return r < ' ' }) {
			t.Errorf("Printable() = %q", got)
		}
		if got := text.ObjectName(s, "x"); len(got) > 63 || len(validation.IsDNS1123Subdomain(got)) > 0 {
			t.Errorf("ObjectName() = %q", got)
		}
	})
}
