package compat_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// compatible stands for a change that must pass.
const compatible = ""

func wantBreak(t *testing.T, before, after surface, want string) {
	t.Helper()
	if before.String() == after.String() && want != compatible {
		t.Fatal("the change does not show")
	}
	got := strings.Join(parse(before.String()).breaks(after), "\n")
	if !strings.Contains(got, want) || want == compatible && got != "" {
		t.Errorf("the breaks are %q, want %q", got, want)
	}
}

type textChange struct{ from, to, want string }

func tryChanges(t *testing.T, text string, surfaceOf func(*testing.T, string) surface, changes map[string]textChange) {
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(text, change.from) {
				t.Fatalf("there is no %q to change", change.from)
			}
			wantBreak(t, surfaceOf(t, text), surfaceOf(t, strings.Replace(text, change.from, change.to, 1)), change.want)
		})
	}
}

func TestGoBreaksAreCaught(t *testing.T) {
	const source = `package p
const Limit = 30
var Default int
type Kind string
type Fault struct { Code int "json:\"code\""; pid int }
func (f Fault) ID() string { return "" }
type Source interface { Next() Fault }
func Parse(text string) {}
`
	tryChanges(t, source, func(t *testing.T, source string) surface {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		must(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		must(t, err)
		s := surface{}
		s.addPackage(pkg)
		return s
	}, map[string]textChange{
		"a function is removed":       {"func Parse", "func parse", "p.Parse was removed"},
		"a parameter is added":        {"text string", "text string, strict bool", "p.Parse changed from func(string) to func(string, bool)"},
		"a constant changes":          {"= 30", "= 3", "p.Limit changed"},
		"a variable changes type":     {"Default int", "Default bool", "p.Default changed"},
		"a type changes":              {"Kind string", "Kind int", "p.Kind changed"},
		"a field is removed":          {"Code int", "code int", "p.Fault.Code was removed"},
		"a field changes type":        {"Code int", "Code string", "p.Fault.Code changed"},
		"a field's JSON name changes": {`\"code\"`, `\"xid\"`, "p.Fault.Code changed"},
		"a method needs a pointer":    {"(f Fault)", "(f *Fault)", "p.Fault.ID on a value was removed"},
		"a struct stops being a key":  {"pid int", "pids []int", "p.Fault is comparable was removed"},
		"an interface grows":          {"Next() Fault", "Next() Fault; Close()", "p.Source has the new rule implement Close"},
		"an interface shrinks":        {"Next() Fault", "", "p.Source.Next on a value was removed"},

		"a parameter is renamed":     {"text string", "note string", compatible},
		"a field is added":           {"pid int", "PID int", compatible},
		"a method is added":          {"func Parse", "func (k Kind) Label() {}\nfunc Parse", compatible},
		"a whole interface is added": {"func Parse", "type Sink interface { Put() }\nfunc Parse", compatible},
	})
}

func TestSchemaBreaksAreCaught(t *testing.T) {
	const crd = `
metadata: {name: things.example.com}
spec:
  names: {kind: Thing}
  scope: Cluster
  versions:
    - name: v1
      served: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [node]
          properties:
            node: {type: string}
            count: {type: integer, minimum: 1}
            faults: {type: array, maxItems: 64, items: {type: string, enum: [Reset, Reboot]}}
`
	tryChanges(t, crd, func(t *testing.T, crd string) surface {
		s := surface{}
		s.addCRD(t, []byte(crd))
		return s
	}, map[string]textChange{
		"a field is removed":      {"count:", "total:", "v1.Thing.count was removed"},
		"a type changes":          {"integer", "string", `v1.Thing.count has its type narrowed from "integer" to "string"`},
		"a field is now required": {"[node]", "[node, count]", "v1.Thing has the new rule required count"},
		"a maximum falls":         {"64", "8", "maxItems narrowed from 64 to 8"},
		"a minimum rises":         {"minimum: 1", "minimum: 2", "minimum narrowed from 1 to 2"},
		"a limit is added":        {"node: {", "node: {maxLength: 63, ", "new rule maxLength 63"},
		"a pattern is added":      {"node: {", "node: {pattern: x, ", "new rule pattern"},
		"an enum shrinks":         {"Reset, ", "", "v1.Thing.faults[] has its enum narrowed"},
		"the scope changes":       {"Cluster", "Namespaced", "things.example.com changed"},
		"a version is not served": {"served: true", "served: false", "v1.Thing was removed"},
		"a subresource goes":      {"{status: {}}", "{}", "status subresource changed"},

		"an optional field is added": {"count:", "boot: {type: object, required: [id], maxProperties: 1}\n            count:", compatible},
		"a field becomes optional":   {"[node]", "[]", compatible},
		"a maximum rises":            {"64", "128", compatible},
		"a limit goes":               {", minimum: 1", "", compatible},
		"an enum grows":              {"Reboot", "Reboot, Replace", compatible},
	})
}

func TestCommandBreaksAreCaught(t *testing.T) {
	surfaceOf := func(change func(*cobra.Command)) surface {
		root, scan := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "scan"}
		root.AddCommand(scan)
		change(scan)
		s := surface{}
		s.addCommand(root)
		return s
	}
	usual := func(c *cobra.Command) { c.Flags().IntP("limit", "l", 5, "") }
	for want, change := range map[string]func(*cobra.Command){
		"tool scan was removed":         func(c *cobra.Command) { c.Use = "read" },
		"tool scan --limit was removed": func(*cobra.Command) {},
		"tool scan -l was removed":      func(c *cobra.Command) { c.Flags().Int("limit", 5, "") },
		`from int "5" to string "5"`:    func(c *cobra.Command) { c.Flags().StringP("limit", "l", "5", "") },
		`from int "5" to int "6"`:       func(c *cobra.Command) { c.Flags().IntP("limit", "l", 6, "") },
		"new rule required --limit":     func(c *cobra.Command) { usual(c); must(t, c.MarkFlagRequired("limit")) },
		compatible:                      func(c *cobra.Command) { usual(c); c.Flags().Bool("all", false, "") },
	} {
		wantBreak(t, surfaceOf(usual), surfaceOf(change), want)
	}
}

func TestConfigBreaksAreCaught(t *testing.T) {
	surfaceOf := func(defaults any) surface {
		s := surface{}
		s.addFields("config", "yaml", reflect.TypeOf(defaults), reflect.ValueOf(defaults))
		return s
	}
	type usual struct {
		Budget int `yaml:"budget"`
	}
	for want, changed := range map[string]any{
		"config.budget default changed from 30 to 3": usual{3},
		"config.budget was removed": struct {
			Budget int `yaml:"retries"`
		}{30},
		"config.budget changed from int to string": struct {
			Budget string `yaml:"budget"`
		}{},
		compatible: struct {
			Renamed int64 `yaml:"budget"`
			Added   bool  `yaml:"added"`
		}{Renamed: 30},
	} {
		wantBreak(t, surfaceOf(usual{30}), surfaceOf(changed), want)
	}
}

func TestUpdateRecordsAnAdditionButNeverABreak(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.txt")
	must(t, os.WriteFile(path, []byte("a = 1\n"), 0o600))
	for _, step := range []struct {
		present        surface
		record, passes bool
		want           string
	}{
		{surface{"a": "1", "b": ""}, false, true, "a = 1\n"},
		{surface{"a": "1", "b": ""}, true, true, "a = 1\nb\n"},
		{surface{"a": "1", "c": ""}, true, false, "a = 1\nb\n"},
	} {
		err := check(path, step.present, step.record)
		if got := string(read(t, path)); (err == nil) != step.passes || got != step.want {
			t.Errorf("%+v: the error is %v and the baseline %q", step, err, got)
		}
	}
}
