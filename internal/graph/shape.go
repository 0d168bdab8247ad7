package graph

// Shape is a graph without its code: enough to draw it.
type Shape struct {
	Name    string      `json:"name"`
	Version int         `json:"version"`
	Start   []string    `json:"start"`
	Nodes   []ShapeNode `json:"nodes"`
	Edges   []ShapeEdge `json:"edges"`
}

// ShapeNode is a node in a Shape.
type ShapeNode struct {
	Name     string `json:"name"`
	Kind     string `json:"kind,omitempty"`
	Join     bool   `json:"join,omitempty"`
	Each     bool   `json:"each,omitempty"`
	Subgraph string `json:"subgraph,omitempty"`
}

// ShapeEdge is an edge in a Shape. Kind is "next", "route" or "error". The
// edge to a graph's own handler has no From.
type ShapeEdge struct {
	From  string `json:"from,omitempty"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Label string `json:"label,omitempty"`
}

// Shape describes the graph.
func (g *Graph) Shape() Shape {
	s := Shape{Name: g.Name, Version: g.Version, Start: g.Start, Edges: []ShapeEdge{}}
	link := func(from, kind, label string, targets []string) {
		for _, to := range targets {
			s.Edges = append(s.Edges, ShapeEdge{From: from, To: g.byName[to].Name, Kind: kind, Label: label})
		}
	}
	for _, n := range g.Nodes {
		s.Nodes = append(s.Nodes, ShapeNode{Name: n.Name, Kind: n.Kind, Join: n.Join, Each: n.Each != nil, Subgraph: n.Subgraph})
		for _, route := range n.Routes {
			link(n.Name, "route", route.Label, route.To)
		}
		link(n.Name, "route", "", n.Targets)
		link(n.Name, "next", "", n.Next)
		link(n.Name, "error", "", handlerTargets(n.OnError))
	}
	link("", "error", "", handlerTargets(g.OnError))
	return s
}
