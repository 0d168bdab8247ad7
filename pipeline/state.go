package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/typed"
)

// describeState tells the engine what it needs to know about S.
func describeState[S any](g *graph.Graph) error {
	t := reflect.TypeFor[S]()
	if t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
		return fmt.Errorf("the state must be a struct or a map, not %s", t)
	}
	zero, err := typed.EncodeState(new(S))
	if err != nil {
		return err
	}
	g.CheckInput, g.CheckEdit = typed.Check[S], typed.Check[S]
	if t.Kind() == reflect.Map {
		return nil
	}
	if g.Zero, err = graph.ParseState(zero); err != nil {
		return err
	}
	fields, err := jsonFields(t)
	if err != nil {
		return err
	}
	// Some unexported fields are common, as in generated code. Nothing else is surely a mistake.
	if len(fields) == 0 && t.NumField() > 0 && typed.SchemaType(t) != "" {
		return fmt.Errorf("the state %s has no exported field, so nothing would pass from node to node", t)
	}
	g.Fields, g.Merge = slices.Sorted(maps.Keys(fields)), map[string]graph.Op{}
	for _, name := range g.Fields {
		if tag, ok := fields[name].Tag.Lookup("merge"); ok {
			if g.Merge[name], err = mergeRule(fields[name], tag); err != nil {
				return fmt.Errorf("field %s: %w", fields[name].Name, err)
			}
		}
	}
	g.Secret, err = secretFields(t, nil)
	return err
}

// secretFields returns the paths of the fields that are tagged secret, at any depth of structs, pointers and lists.
func secretFields(t reflect.Type, within []reflect.Type) (paths []string, err error) {
	inMap := false
	for seen := 0; seen < 100 && slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, t.Kind()); seen++ { // a type may be a list of itself
		inMap, t = inMap || t.Kind() == reflect.Map, t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(within, t) {
		return nil, nil
	}
	fields, _ := jsonFields(t) // describeState reports a mistake in the state's own
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		tag, tagged := fields[name].Tag.Lookup("secret")
		if tagged && tag != "true" {
			return nil, fmt.Errorf(`field %s: write secret:"true", or leave the tag out`, fields[name].Name)
		} else if tagged {
			paths = append(paths, name)
			continue
		}
		inner, err := secretFields(fields[name].Type, append(within, t))
		if err != nil {
			return nil, err
		}
		for _, path := range inner {
			paths = append(paths, name+"."+path)
		}
	}
	if inMap && len(paths) > 0 {
		return nil, fmt.Errorf("%s has a secret field and is inside a map; tag the map as secret", t)
	}
	return paths, nil
}

func mergeRule(f reflect.StructField, tag string) (graph.Op, error) {
	var op graph.Op
	var needs string
	var fits []string
	switch tag {
	case "append":
		op, needs, fits = graph.Append, "a slice", []string{"array"}
	case "sum":
		op, needs, fits = graph.Add, "a number", []string{"integer", "number"}
	case "merge":
		op, needs, fits = graph.Merge, "a map or a struct", []string{"object"}
	default:
		return "", fmt.Errorf("there is no merge rule %q; use append, sum or merge", tag)
	}
	kind := encodedAs(f)
	if kind != "" && !slices.Contains(fits, kind) || typed.Deref(f.Type).Kind() == reflect.Array {
		return "", fmt.Errorf("merge:%q needs %s, but %s is encoded as a JSON %s", tag, needs, f.Type, kind)
	}
	return op, nil
}

// encodedAs returns the field's JSON Schema type, or "" if it can vary.
func encodedAs(f reflect.StructField) string {
	kind := typed.SchemaType(f.Type)
	if options := strings.Split(f.Tag.Get("json"), ",")[1:]; slices.Contains(options, "string") && (kind == "integer" || kind == "number") {
		return "string"
	}
	if kind != "" {
		return kind
	}
	// A type that encodes itself shows what it does on its zero value.
	zero, err := jsonx.Marshal(reflect.New(typed.Deref(f.Type)).Interface())
	if err != nil {
		return ""
	}
	return map[string]string{
		"an object": "object", "a list": "array", "a string": "string", "a boolean": "boolean", "a number": "number",
	}[jsonx.Kind(zero)]
}

// jsonFields returns a struct's fields by their JSON names. As in encoding/json,
// the shallowest field of a name wins, and then the one that is tagged.
func jsonFields(root reflect.Type) (map[string]reflect.StructField, error) {
	type candidate struct {
		field reflect.StructField
		rank  int
		tied  bool
	}
	best := map[string]candidate{}
	var visit func(t reflect.Type, within []reflect.Type) error
	visit = func(t reflect.Type, within []reflect.Type) error {
		for f := range t.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			inner := typed.Deref(f.Type)
			embedded := f.Anonymous && inner.Kind() == reflect.Struct
			hidden := f.Tag.Get("json") == "-" || !f.IsExported() && !embedded
			if _, ruled := f.Tag.Lookup("merge"); ruled && (hidden || embedded && name == "") {
				return fmt.Errorf("field %s has a merge tag, but is not a field of the state's JSON", f.Name)
			}
			switch {
			case hidden, embedded && name == "" && slices.Contains(within, inner):
			case embedded && name == "":
				if err := visit(inner, append(within, inner)); err != nil {
					return err
				}
			default:
				rank := 2 * len(within)
				if name == "" {
					rank++
				}
				name = cmp.Or(name, f.Name)
				if other, ok := best[name]; !ok || rank <= other.rank {
					best[name] = candidate{f, rank, ok && rank == other.rank}
				}
			}
		}
		return nil
	}
	if err := visit(root, []reflect.Type{root}); err != nil {
		return nil, err
	}
	fields := map[string]reflect.StructField{}
	for _, name := range slices.Sorted(maps.Keys(best)) {
		if best[name].tied {
			return nil, fmt.Errorf("two fields of the state are named %q in JSON, so neither would be stored", name)
		}
		fields[name] = best[name].field
	}
	return fields, nil
}
