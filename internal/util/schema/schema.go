// Package schema derives the JSON Schema of a tool's arguments or result from a Go type, for the built-in
// agent's tools and for MCP's. It reads the same struct tags as the HTTP API does, such as doc and enum.
// As there, the fields of an embedded struct count only if its type is exported.
package schema

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
)

// Strict returns the schema of a struct, which allows no properties but the struct's.
func Strict[T any]() json.RawMessage { return encode(derive[T]()) }

// Lenient is Strict without the rule on other properties, which some model providers refuse.
func Lenient[T any]() json.RawMessage {
	s := derive[T]()
	s.AdditionalProperties = nil
	return encode(s)
}

func derive[T any]() *huma.Schema {
	registry := huma.NewMapRegistry("#/", huma.DefaultSchemaNamer)
	return simplify(huma.SchemaFromType(registry, reflect.TypeFor[T]()), registry)
}

// simplify leaves out what some model providers refuse: references, formats and null as a second type.
func simplify(s *huma.Schema, registry huma.Registry) *huma.Schema {
	if s.Ref != "" {
		target := *registry.SchemaFromRef(s.Ref)
		target.Description = s.Description
		s = &target
	}
	s.Format, s.Nullable = "", false
	if s.Items != nil {
		s.Items = simplify(s.Items, registry)
	}
	dropHidden(s)
	for name, property := range s.Properties {
		s.Properties[name] = simplify(property, registry)
	}
	return s
}

// dropHidden removes the fields with the tag hidden, which may be of the very type that holds them. huma
// tells which they are only by leaving them out of its JSON.
func dropHidden(s *huma.Schema) {
	var shown struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(encode(s), &shown) // It has just been written as JSON.
	maps.DeleteFunc(s.Properties, func(name string, _ *huma.Schema) bool { return shown.Properties[name] == nil })
}

func encode(s *huma.Schema) json.RawMessage {
	if len(s.Properties) == 0 { // Some providers refuse an object that has no list of properties.
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	data, _ := json.Marshal(s) // It is made of struct tags, so this cannot fail.
	return data
}
