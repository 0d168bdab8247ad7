package api_test

import (
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// item is an exported declaration, or a field or method of one.
type item struct {
	types.Object
	name    string       // "failure.Policy" or "failure.Policy.Attempts"
	owner   types.Object // the type, for a field or a method
	jsonKey string
}

func pathOf(p *types.Package) string { return strings.TrimPrefix(p.Path(), module+"/") }

func nameOf(o types.Object) string { return pathOf(o.Pkg()) + "." + o.Name() }

func items(public []*types.Package) (all []item) {
	for _, p := range public {
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				all = append(append(all, item{Object: o, name: nameOf(o)}), members(o)...)
			}
		}
	}
	return all
}

// members includes the methods that a type gets by embedding.
func members(owner types.Object) (all []item) {
	if _, ok := owner.(*types.TypeName); !ok {
		return nil
	}
	add := func(o types.Object, tag string) {
		if key, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ","); o.Exported() {
			all = append(all, item{o, nameOf(owner) + "." + o.Name(), owner, key})
		}
	}
	t := owner.Type()
	if fields, ok := t.Underlying().(*types.Struct); ok {
		for i := range fields.NumFields() {
			add(fields.Field(i), fields.Tag(i))
		}
	}
	if !types.IsInterface(t) {
		t = types.NewPointer(t)
	}
	for method := range types.NewMethodSet(t).Methods() {
		add(method.Obj(), "")
	}
	return all
}

// allNames includes those of the packages.
func allNames(public []*types.Package) set {
	names := set{}
	for _, it := range items(public) {
		names.add(it.name, pathOf(it.Pkg()))
	}
	return names
}

var qualified = regexp.MustCompile(`[\w/]+\.\w+`)

// shownNames errs towards shown. Besides what the manual names, it takes in each
// type that a shown name's own type mentions, since a program holds such values without naming them.
func shownNames(public []*types.Package, m manual) set {
	all, known, shown := items(public), allNames(public), set{}
	for before := -1; len(shown) > before; {
		before = len(shown)
		for _, it := range all {
			if !shown[it.name] && !m.shows(it, shown) {
				continue
			}
			t := types.Unalias(it.Type())
			mentions := types.TypeString(t, pathOf)
			if _, isStruct := t.Underlying().(*types.Struct); !isStruct { // a struct's fields are items of their own
				mentions += " " + types.TypeString(t.Underlying(), pathOf)
			}
			for _, name := range append(qualified.FindAllString(mentions, -1), it.name, pathOf(it.Pkg())) {
				if known[name] {
					shown.add(name)
				}
			}
		}
	}
	return shown
}

// calledUnseen are the methods that fmt, errors and encoding/json call for a program.
var calledUnseen = strings.Fields("Error Unwrap Is As String Format MarshalJSON UnmarshalJSON MarshalText UnmarshalText")

func (m manual) shows(it item, shown set) bool {
	if it.owner == nil {
		// The docs list classes, statuses and kinds of event by their values.
		_, constant := it.Object.(*types.Const)
		return m.code[it.Name()] || constant && shown[types.TypeString(it.Type(), pathOf)]
	}
	if !shown[nameOf(it.owner)] {
		return false
	}
	if field, ok := it.Object.(*types.Var); ok {
		// A field with a JSON key shows in every record that is printed or served.
		return field.Embedded() || it.jsonKey != "" && it.jsonKey != "-" || m.anywhere[fold(it.Name())]
	}
	return m.code[it.Name()] || types.IsInterface(it.owner.Type()) || slices.Contains(calledUnseen, it.Name())
}
