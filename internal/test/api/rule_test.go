package api_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
	"testing/fstest"
)

const shop = `package shop
func Open() *Cart[int] { return nil }
func InExample() {}
func InSpan() {}
func Spare() {}
func Apply(...Coupon) {}
type Coupon int
type Cart[T any] struct {
	Base
	MaxItems int
	Owner string "json:\"customer_id\""
	Hidden int
}
func (*Cart[T]) Pay() Receipt { return Receipt{} }
func (*Cart[T]) Next() {}
func (*Cart[T]) String() string { return "" }
type Base struct{}
func (Base) Close() {}
func (Base) Reset() {}
type Receipt struct{ Status Status }
type Status string
const Paid Status = "paid"
type Payer interface{ Charge() }
type Unused struct{ MaxItems int }
`

var shopManual = fstest.MapFS{
	"README.md":            {Data: []byte("```go\ncart := shop.Open()\ncart.Pay()\ncart.Close()\nshop.Apply()\n```\nNext, pay.\n```\nNext: pay\n```\n")},
	"docs/shop.md":         {Data: []byte("`InSpan` takes a `Payer`. Set `--max-items`, and read the status.")},
	"shop/example_test.go": {Data: []byte("func ExampleInExample() {}")},
	"shop/shop_test.go":    {Data: []byte("shop.Spare()")},
	"CONTRIBUTING.md":      {Data: []byte("`shop.Spare`")},
}

// imports is a types.Importer of the packages that it holds.
type imports []*types.Package

func (all imports) Import(path string) (*types.Package, error) {
	for _, p := range all {
		if p.Path() == path {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no package %s", path)
}

func typeCheck(t *testing.T, path, source string, imported ...*types.Package) *types.Package {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path+".go", source, 0)
	check(t, err)
	config := types.Config{Importer: imports(imported)}
	p, err := config.Check(module+"/"+path, files, []*ast.File{file}, nil)
	check(t, err)
	return p
}

// compile returns an API whose only package is shop.
func compile(t *testing.T, source string, imported ...*types.Package) []*types.Package {
	return []*types.Package{typeCheck(t, "shop", source, imported...)}
}

func TestOnlyAChangeToAShownNameIsABreak(t *testing.T) {
	before := compile(t, shop)
	released := release{before, shownNames(before, readManual(t, shopManual))}
	for _, c := range []struct {
		what, from, to string
		breaks         bool
	}{
		{"a function in a Go block", "Open()", "open()", true},
		{"its signature", "Open()", "Open(int)", true},
		{"a function with an example", "InExample", "inExample", true},
		{"a function in a code span", "InSpan", "inSpan", true},
		{"a method of a generic type", "Pay()", "pay()", true},
		{"an embedded type's method", "Close", "close", true},
		{"a method that fmt calls", "String()", "text()", true},
		{"a field given as a flag", "MaxItems int\n", "MaxItems int64\n", true},
		{"a field with a JSON key", "Owner", "owner", true},
		{"a type that is only returned", "Receipt", "Slip", true},
		{"a type that is only taken", "Coupon int", "Coupon bool", true},
		{"a constant of a shown type", `"paid"`, `"settled"`, true},
		{"a new method in a shown interface", "Charge()", "Charge(); Refund()", true},
		{"an unshown field that ends a shown type's ==", "Hidden int", "Hidden []int", true},

		{"a function that only tests and contributors name", "Spare", "spare", false},
		{"its signature", "Spare()", "Spare(int)", false},
		{"a method whose name is only in prose and output", "Next", "next", false},
		{"an embedded type's unshown method", "Reset", "reset", false},
		{"an unshown field", "Hidden", "hidden", false},
		{"an unshown type", "Unused", "unused", false},
		{"its field, though the word is shown", "{ MaxItems int }", "{}", false},
	} {
		changed := strings.ReplaceAll(shop, c.from, c.to)
		if changed == shop {
			t.Fatalf("%s: the package has no %q", c.what, c.from)
		}
		if got := released.breaks(compile(t, changed)); (len(got) > 0) != c.breaks {
			t.Errorf("%s: the breaks are %q; want some: %t", c.what, got, c.breaks)
		}
	}
}

func TestTheRecordedNamesAreThoseOfTheBaseline(t *testing.T) {
	released := recorded(t)
	had := allNames(released.packages)
	for name := range released.shown {
		if !had[name] {
			t.Errorf("%s has %s, and %s does not", shownFile, name, baselineFile)
		}
	}
	for _, name := range []string{"worker.Main", "pipeline.New", "jobs.Client.Enqueue", "failure.Policy.Attempts"} {
		if !released.shown[name] {
			t.Errorf("%s lacks %s", shownFile, name)
		}
	}
}

// A public type embeds an internal one to carry what users must not see, as pipeline.Graph does.
func TestAnInternalTypeMayMove(t *testing.T) {
	const inner = `package inner
type Source interface{ build() }
type Handle struct{}
func (Handle) build() {}
`
	const outer = `package shop
import inner "` + module + `/internal/inner"
type (
	source = inner.Source
	handle = inner.Handle
)
type AnyCart interface{ source }
type Cart struct{ handle }
func Open() *Cart { return nil }
func Apply(AnyCart) {}
`
	move := strings.NewReplacer("internal/inner", "internal/core/moved", "Source", "Origin", "Handle", "Grip", "build", "compile")
	before := compile(t, outer, typeCheck(t, "internal/inner", inner))
	released := release{before, shownNames(before, readManual(t, shopManual))}
	moved := typeCheck(t, "internal/core/moved", move.Replace(inner))

	if got := released.breaks(compile(t, move.Replace(outer), moved)); len(got) > 0 {
		t.Errorf("a move breaks %q", got)
	}
	dropped := strings.Replace(move.Replace(outer), "struct{ handle }", "struct{}", 1)
	if len(released.breaks(compile(t, dropped, moved))) == 0 {
		t.Error("Apply(Open()) no longer compiles, and that is no break")
	}
}
