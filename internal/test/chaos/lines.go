//go:build unix

package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// inLine ends the names of the graphs that have an order and a tenant.
const inLine = "-in-line"

// keysPerGraph is more than one enqueue has jobs of a graph, so a job is sent only once the one before it in its line is accepted.
const keysPerGraph = 25

// keyOf is empty for a job that is in no line. The keys shift from round to round, so that the refused calls are spread over them.
func (p plan) keyOf(job int) string {
	if job%p.ordered != 0 {
		return ""
	}
	n := job / p.ordered / 2
	return strconv.Itoa((n+n/keysPerGraph)%keysPerGraph*2 + job%2)
}

// ordered lets a line go on past a job in doubt, which nobody resolves here.
func ordered(g *pipeline.Graph[order]) *pipeline.Graph[order] {
	g.Order(func(o order) string { return o.Key }, pipeline.Order{ContinueOnDead: true})
	g.Tenant(func(o order) string { return o.Key[:1] })
	return g
}

// weighLine takes the jobs of one key, in the order of their enqueuing.
func (v *verdict) weighLine(line []evidence, freezes []freeze) {
	var next time.Time // the first call of any later job
	for _, e := range slices.Backward(line) {
		for i, c := range e.calls {
			// A cancel cuts a plain call off, and does not wait to see it arrive.
			abandoned := e.record.Status == jobs.Cancelled && c.Key == "" && i == len(e.calls)-1 && e.calls[0].at.Before(next)
			if !next.IsZero() && c.at.After(next) && !abandoned && !straggles(c, e.calls[:i], freezes) {
				v.broke(outOfLine, e)
				break
			}
		}
		if v.inLine++; len(e.calls) > 0 && (next.IsZero() || e.calls[0].at.Before(next)) {
			next = e.calls[0].at
		}
	}
}
