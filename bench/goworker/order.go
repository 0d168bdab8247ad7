package main

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/cairn/cairn/pipeline"
)

func init() { newer = admitting(os.Getenv("GRAPH")) }

// keys is how many the ordered graphs spread their jobs over.
const keys = 5000

// admitting returns the graph with an order or a tenant that has a name, if there is one. A worker with no such graph never looks for tickets.
func admitting(name string) []pipeline.AnyGraph {
	var g *pipeline.Graph[results]
	switch name {
	case "ordered1":
		g = steps1(name)
	case "ordered3":
		g = steps3(name)
	case "tenants":
		g = pipeline.New[results](name)
		g.Start(g.Node("work", func(context.Context, *results) error { time.Sleep(20 * time.Millisecond); return nil }))
		g.Tenant(func(r results) string { return strconv.FormatBool(r.N < 0) })
		return []pipeline.AnyGraph{g}
	default:
		return nil
	}
	g.Order(func(r results) string { return strconv.Itoa(r.N % keys) }, pipeline.Order{})
	return []pipeline.AnyGraph{g}
}
