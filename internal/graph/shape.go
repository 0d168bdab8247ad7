package graph

import (
	"maps"
	"slices"
)

// Shape is a graph without its code: enough to draw it.
type Shape struct {
	Name    string      `json:"name"`
	Version int         `json:"version"`
	Start   []string    `json:"start"`
	Nodes   []ShapeNode `json:"nodes"`
	Edges   []ShapeEdge `json:"edges"`
	// Dependencies has those that it declares, or that its nodes use.
	Dependencies []string `json:"dependencies,omitempty"`
	// Secret lets a command hide those fields in the input of a schedule.
	Secret []string `json:"secret,omitempty"`
}

// ShapeNode is a node in a Shape.
type ShapeNode struct {
	Name     string   `json:"name"`
	Was      []string `json:"was,omitempty"`
	Kind     string   `json:"kind,omitempty"`
	Join     bool     `json:"join,omitempty"`
	Each     bool     `json:"each,omitempty"`
	Subgraph string   `json:"subgraph,omitempty"`
}

// ShapeEdge is an edge in a Shape. Kind is "next", "route", "error" or "undo". The
// edge to a graph's own handler has no From.
type ShapeEdge struct {
	From  string `json:"from,omitempty"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Label string `json:"label,omitempty"`
}

// Shape describes the graph.
func (g *Graph) Shape() Shape {
	s := Shape{Name: g.Name, Version: g.Version, Secret: g.Secret, Edges: []ShapeEdge{}}
	for _, name := range g.Start {
		s.Start = append(s.Start, g.byName[name].Name)
	}
	used := Fields(slices.Sorted(maps.Keys(g.Dependencies)))
	link := func(from, kind, label string, targets []string) {
		for _, to := range targets {
			s.Edges = append(s.Edges, ShapeEdge{From: from, To: g.byName[to].Name, Kind: kind, Label: label})
		}
	}
	for _, n := range g.Nodes {
		s.Nodes = append(s.Nodes, ShapeNode{Name: n.Name, Was: n.Was, Kind: n.Kind, Join: n.Join, Each: n.Each != nil, Subgraph: n.Subgraph})
		if n.Uses != "" {
			used.Add(n.Uses)
		}
		for _, route := range n.Routes {
			link(n.Name, "route", route.Label, route.To)
		}
		link(n.Name, "route", "", n.Targets)
		link(n.Name, "next", "", n.Next)
		link(n.Name, "error", "", handlerTargets(n.OnError))
		if n.Undo != "" {
			link(n.Name, "undo", "", []string{n.Undo})
		}
	}
	link("", "error", "", handlerTargets(g.OnError))
	s.Dependencies = used
	return s
}
