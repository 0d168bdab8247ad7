package pipeline_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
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
		Lines  []oldLine `json:",omitempty"`
		Done   []oldLine `json:",omitempty"`
		Payees []struct {
			To, Currency string
			Cents        int
		} `json:",omitempty"`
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
		"moved to another list": {three, func(o *oldOrder) { o.Done, o.Lines = o.Lines[:1], o.Lines[1:] },
			`{"Done":[{"Sku":"a","Qty":1,"D":1}],"Lines":[{"Sku":"b","Qty":2,"D":2},{"Sku":"c","Qty":3,"D":3}]}`},
		"a newcomer with the same amount": {`{"Payees":[{"To":"ann","Currency":"EUR","Cents":500,"IBAN":"1"},{"To":"cy","Currency":"EUR","Cents":7,"IBAN":"2"}]}`,
			func(o *oldOrder) { o.Payees = append(o.Payees[1:], o.Payees[0]); o.Payees[1].To = "bob" }, ""},
		"in a struct that becomes zero": {`{"Main":{"Qty":5,"D":1}}`, func(o *oldOrder) { o.Main.Qty = 0 }, `{"Main":{"D":1}}`},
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

func TestBranchesMergeIntoAnObjectWithFieldsThatItsTypeLacks(t *testing.T) {
	type cart struct {
		Totals struct{ Tax, Shipping int } `merge:"merge"`
	}
	g := pipeline.New[cart]("cart")
	g.Start(g.Node("tax", func(_ context.Context, c *cart) error { c.Totals.Tax = 19; return nil }),
		g.Node("ship", func(_ context.Context, c *cart) error { c.Totals.Shipping = 5; return nil }))
	r := cairntest.Replay(t, g, []byte(`{"namespace":"test","id":"job","graph":"cart","input":{"Totals":{"Currency":"EUR"}}}`))
	if want := `{"Totals":{"Currency":"EUR","Shipping":5,"Tax":19}}`; string(r.Output) != want {
		t.Errorf("got %s (%v), want %s", r.Output, r.Err, want)
	}
}

func TestAFreshStartKeepsFieldsThatAStructLacks(t *testing.T) {
	g := pipeline.New[oldLine]("line")
	g.Start(g.Node("work", func(_ context.Context, l *oldLine) error {
		if l.Qty == 0 {
			return failure.New(failure.Wedged, "stuck")
		}
		return nil
	}))
	g.FreshStart(2, func(last oldLine, _ failure.Summary) oldLine { last.Qty++; return last })
	r := cairntest.Replay(t, g, []byte(`{"namespace":"test","id":"job","graph":"line","input":{"Discount":100}}`))
	if want := `{"Discount":100,"Qty":1}`; string(r.Output) != want {
		t.Errorf("got %s (%v), want %s", r.Output, r.Err, want)
	}
}
