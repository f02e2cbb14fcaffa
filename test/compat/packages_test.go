package compat_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/cluster"
)

const module = "github.com/gpuwarden/gpuwarden/"

func publicPackages(t *testing.T) surface {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} = {{.Export}}", "./api/...", "./gpufault/...", "./podfailure/...")
	// As make builds them, so that they are in the cache.
	list.Dir, list.Env, list.Stderr = cluster.Root(), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	must(t, err)
	exports, s := parse(string(out)), surface{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		pkg, err := compiled.Import(path)
		must(t, err)
		s.addPackage(pkg)
	}
	return s
}

func qualifier(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func (s surface) addPackage(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		name = qualifier(pkg) + "." + name
		switch object := object.(type) {
		case *types.Const:
			s[name] = "const " + spell(object.Type()) + " " + object.Val().ExactString()
		case *types.Var:
			s[name] = "var " + spell(object.Type())
		case *types.Func:
			s[name] = spell(object.Type())
		case *types.TypeName:
			s.addType(name, object.Type())
		}
	}
}

func (s surface) addType(name string, t types.Type) {
	if types.Comparable(t) {
		s[name+" is comparable"] = ""
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		s[name] = "struct"
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				tag := reflect.StructTag(underlying.Tag(i))
				jsonName, _, _ := strings.Cut(tag.Get("json"), ",")
				s[name+"."+field.Name()] = strings.Join(strings.Fields(spell(field.Type())+" "+jsonName+" "+tag.Get("protobuf")), " ")
			}
		}
	case *types.Interface:
		s[name] = "interface"
		for method := range underlying.Methods() {
			s[name+demand+"implement "+method.Name()] = ""
		}
	default:
		s[name] = "type " + spell(underlying)
	}
	for receiver, suffix := range map[types.Type]string{t: " on a value", types.NewPointer(t): ""} {
		for selection := range types.NewMethodSet(receiver).Methods() {
			// What is promoted from Kubernetes' types goes with the embedded field.
			if method := selection.Obj(); method.Exported() && len(selection.Index()) == 1 {
				s[name+"."+method.Name()+suffix] = spell(method.Type())
			}
		}
	}
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok && signature.TypeParams() == nil {
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, qualifier)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for v := range tuple.Variables() {
		variables = append(variables, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(variables...)
}
