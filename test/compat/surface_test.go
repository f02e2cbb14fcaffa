package compat_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// surface is what one interface promises, as named values. A promise must stay as
// it is, and more may be added.
//
// A name of the form "subject !rule" is a demand on the subject's users. It may be
// eased or dropped, and only a new subject may bring new ones.
type surface map[string]string

const demand = " !"

func parse(text string) surface {
	s := surface{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " = ")
		s[name] = value
	}
	return s
}

func (s surface) String() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		b.WriteString(strings.TrimSuffix(name+" = "+s[name], " = ") + "\n")
	}
	return b.String()
}

// breaks says how the present surface would fail a user of s.
func (s surface) breaks(present surface) []string {
	var found []string
	for name, was := range s {
		is, kept := present[name]
		switch {
		case strings.Contains(name, demand):
		case !kept:
			found = append(found, name+" was removed")
		case is != was:
			found = append(found, fmt.Sprintf("%s changed from %s to %s", name, was, is))
		}
	}
	for name, is := range present {
		subject, rule, _ := strings.Cut(name, demand)
		_, known := s[subject]
		switch was, had := s[name]; {
		case rule == "" || !known:
		case !had:
			found = append(found, strings.TrimSpace(fmt.Sprintf("%s has the new rule %s %s", subject, rule, is)))
		case !eased(rule, was, is):
			found = append(found, fmt.Sprintf("%s has its %s narrowed from %s to %s", subject, rule, was, is))
		}
	}
	slices.Sort(found)
	return found
}

// eased reports whether a rule still admits all that it did. For one such as a
// pattern, that is known only if it is the same.
func eased(rule, was, is string) bool {
	before, beforeErr := strconv.ParseFloat(was, 64)
	after, afterErr := strconv.ParseFloat(is, 64)
	switch numbers := beforeErr == nil && afterErr == nil; {
	case numbers && strings.HasPrefix(rule, "max"):
		return after >= before
	case numbers && strings.HasPrefix(rule, "min"):
		return after <= before
	case rule == "enum" || rule == "type":
		return !slices.ContainsFunc(strings.Fields(was), func(choice string) bool { return !slices.Contains(strings.Fields(is), choice) })
	}
	return was == is
}
