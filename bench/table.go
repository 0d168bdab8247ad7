package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
)

type figure struct {
	value float64
	unit  string
}

func (f figure) String() string { return number(f.value) + " " + f.unit }

func number(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

// table gathers the rounds of one trial.
type table struct{ rows []*row }

type row struct {
	name, unit string
	values     []float64
}

func (t *table) add(name string, figures []figure) {
	for _, f := range figures {
		at := slices.IndexFunc(t.rows, func(r *row) bool { return r.name == name && r.unit == f.unit })
		if at < 0 {
			at, t.rows = len(t.rows), append(t.rows, &row{name: name, unit: f.unit})
		}
		t.rows[at].values = append(t.rows[at].values, f.value)
	}
}

func (t *table) print(w io.Writer, title string) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "\n%s\tmedian\tlowest\thighest\t\n", title)
	for _, r := range t.rows {
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n",
			r.name, number(quantile(r.values, 0.5)), number(slices.Min(r.values)), number(slices.Max(r.values)), r.unit)
	}
	return out.Flush()
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
