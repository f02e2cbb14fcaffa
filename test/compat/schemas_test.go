package compat_test

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpuwarden/gpuwarden/test/cluster"
)

type object = map[string]any

func customResources(t *testing.T) surface {
	s := surface{}
	for _, file := range glob(t, cluster.Root("charts", "gpuwarden", "crds", "*.yaml")) {
		s.addCRD(t, read(t, file))
	}
	return s
}

func (s surface) addCRD(t *testing.T, manifest []byte) {
	var crd apiextensionsv1.CustomResourceDefinition
	must(t, yaml.Unmarshal(manifest, &crd))
	s[crd.Name] = crd.Spec.Names.Kind + " " + string(crd.Spec.Scope)
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		name := version.Name + "." + crd.Spec.Names.Kind
		s[name+" has a status subresource"] = fmt.Sprint(version.Subresources != nil && version.Subresources.Status != nil)
		s.addSchema(name, generic(t, version.Schema.OpenAPIV3Schema), nil)
	}
}

func chartValues(t *testing.T) surface {
	var schema object
	must(t, json.Unmarshal(read(t, cluster.Root("charts", "gpuwarden", "values.schema.json")), &schema))
	s := surface{}
	s.addSchema("values", schema, schema["definitions"].(object))
	var defaults object
	must(t, yaml.Unmarshal(read(t, cluster.Root("charts", "gpuwarden", "values.yaml")), &defaults))
	s.addDefaults("values", defaults)
	return s
}

func (s surface) addDefaults(name string, values object) {
	for key, value := range values {
		if nested, ok := value.(object); ok {
			s.addDefaults(name+"."+key, nested)
		} else {
			s[name+"."+key+" default"] = fmt.Sprintf("%#v", value)
		}
	}
}

// addSchema takes every keyword that it does not know for a demand.
func (s surface) addSchema(name string, schema, definitions object) {
	if ref, ok := schema["$ref"].(string); ok {
		schema = definitions[path.Base(ref)].(object)
	}
	s[name] = ""
	for keyword, value := range schema {
		child, isSchema := value.(object)
		switch {
		case slices.Contains([]string{"description", "definitions", "$schema"}, keyword):
		case keyword == "properties":
			for field, property := range child {
				s.addSchema(name+"."+field, property.(object), definitions)
			}
		case isSchema && (keyword == "items" || keyword == "additionalProperties"):
			s.addSchema(name+"[]", child, definitions)
		case keyword == "required":
			for _, field := range value.([]any) {
				s[fmt.Sprint(name, demand, "required ", field)] = ""
			}
		case slices.Contains([]string{"default", "nullable", "x-kubernetes-preserve-unknown-fields"}, keyword):
			s[name+" "+keyword] = words(value)
		default:
			s[name+demand+keyword] = words(value)
		}
	}
}

// words returns a value in JSON, or for a list its items.
func words(value any) string {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	var all []string
	for _, item := range list {
		data, _ := json.Marshal(item) // it came from JSON
		all = append(all, string(data))
	}
	return strings.Join(all, " ")
}

// generic returns a value as JSON has it.
func generic(t *testing.T, value any) (result object) {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(data, &result))
	return result
}
