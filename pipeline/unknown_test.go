package pipeline_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/pipeline"
)

// An older release's types, which lack fields that the stored state has.
type (
	oldLine struct {
		Sku     string `json:",omitempty"`
		Qty     int    `json:",omitempty"`
		Shipped bool   `json:",omitempty"`
	}
	oldOrder struct {
		Lines  []oldLine          `json:",omitempty"`
		ByName map[string]oldLine `json:",omitempty" merge:"merge"`
		Main   oldLine            `json:",omitzero"`
		Price  *struct {
			Rate float64
			N    int
		} `json:",omitempty"`
	}
)

func TestFieldsThatAStructLacksAreKeptAtAnyDepth(t *testing.T) {
	const (
		two   = `{"Lines":[{"Discount":100},{"Discount":200}]}`
		three = `{"Lines":[{"Sku":"a","Qty":1,"D":1},{"Sku":"b","Qty":2,"D":2},{"Sku":"c","Qty":3,"D":3}]}`
	)
	for name, c := range map[string]struct {
		stored string
		change func(*oldOrder)
		want   string // empty if the node must fail
	}{
		"in a list": {two, func(o *oldOrder) { o.Lines[0].Shipped = true }, `{"Lines":[{"Shipped":true,"Discount":100},{"Discount":200}]}`},
		"one more":  {two, func(o *oldOrder) { o.Lines = append(o.Lines, oldLine{}) }, `{"Lines":[{"Discount":100},{"Discount":200},{}]}`},
		"one fewer": {three, func(o *oldOrder) { o.Lines = o.Lines[1:] }, `{"Lines":[{"Sku":"b","Qty":2,"D":2},{"Sku":"c","Qty":3,"D":3}]}`},
		"sorted and changed": {three, func(o *oldOrder) {
			o.Lines = []oldLine{{"c", 3, true}, {"z", 9, false}, {"a", 1, true}, o.Lines[1]}
		}, `{"Lines":[{"Sku":"c","Qty":3,"Shipped":true,"D":3},{"Sku":"z","Qty":9},{"Sku":"a","Qty":1,"Shipped":true,"D":1},{"Sku":"b","Qty":2,"D":2}]}`},
		"each takes its neighbour's value": {three, func(o *oldOrder) {
			for i := range o.Lines {
				o.Lines[i].Qty++
			}
		}, `{"Lines":[{"Sku":"a","Qty":2,"D":1},{"Sku":"b","Qty":3,"D":2},{"Sku":"c","Qty":4,"D":3}]}`},
		"one of two that look alike goes": {two, func(o *oldOrder) { o.Lines = o.Lines[1:] }, ""},
		"one is replaced":                 {three, func(o *oldOrder) { o.Lines[2] = oldLine{Sku: "z", Qty: 9} }, ""},
		"replaced, with nothing hidden":   {`{"Lines":[{"Qty":1,"Sku":"a","D":0}]}`, func(o *oldOrder) { o.Lines[0] = oldLine{Sku: "z", Qty: 9} }, `{"Lines":[{"Sku":"z","Qty":9,"D":0}]}`},
		"in a merged map": {`{"ByName":{"a":{"D":1},"b":{"D":2}}}`, func(o *oldOrder) { o.ByName["a"] = oldLine{Qty: 1} },
			`{"ByName":{"a":{"Qty":1,"D":1},"b":{"D":2}}}`},
		"a deleted key":     {`{"ByName":{"a":{"D":1},"b":{"D":2}}}`, func(o *oldOrder) { delete(o.ByName, "a") }, `{"ByName":{"b":{"D":2}}}`},
		"in a zero struct":  {`{"Main":{"D":{"deep":[1]}}}`, func(o *oldOrder) { o.Main.Qty = 1 }, `{"Main":{"Qty":1,"D":{"deep":[1]}}}`},
		"another case":      {`{"Main":{"qty":5,"shipped":false,"D":1}}`, func(o *oldOrder) { o.Main = oldLine{Shipped: true} }, `{"Main":{"Shipped":true,"D":1}}`},
		"a number's digits": {`{"Price":{"Rate":0.12345678901234567890123,"N":1}}`, func(o *oldOrder) { o.Price.N++ }, `{"Price":{"Rate":0.12345678901234567890123,"N":2}}`},
	} {
		g := pipeline.New[oldOrder]("order")
		g.Start(g.Node("edit", func(_ context.Context, o *oldOrder) error { c.change(o); return nil }))
		r := cairntest.Replay(t, g, []byte(`{"namespace":"test","id":"job","graph":"order","input":`+c.stored+`}`))
		if string(r.Output) != c.want || c.want == "" && !strings.Contains(r.Failure.Message, "unclear which item is which") {
			t.Errorf("%s: got %s (%v)\nwant %s", name, r.Output, r.Err, c.want)
		}
	}
}
