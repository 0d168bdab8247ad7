package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/cairn/cairn/internal/jsonx"
)

// Fields is a set of the state's fields.
type Fields []string

// AnyField in a set stands for all fields, where only running a node would tell which it uses.
const AnyField = "*"

// Add puts fields in the set.
func (f *Fields) Add(names ...string) {
	*f = append(*f, names...)
	slices.Sort(*f)
	*f = slices.Compact(*f)
}

// Has reports whether the set may hold the field, which may be AnyField.
func (f Fields) Has(name string) bool {
	return slices.Contains(f, name) || slices.Contains(f, AnyField) || name == AnyField && len(f) > 0
}

// Outline is what a job keeps of its graph, so that a later release can tell what has changed. It has the nodes by id.
type Outline map[string]OutlineNode

// OutlineNode is a node in an Outline.
type OutlineNode struct {
	Next   []string `json:"next,omitempty"` // without the edges that close a loop
	Writes Fields   `json:"writes,omitempty"`
	Form   string   `json:"form,omitempty"` // what decides whether it finds its effects' records
}

// Outline returns the digest of the graph's outline, and the outline as JSON.
func (g *Graph) Outline() (digest string, text []byte) { return g.outlineDigest, g.outlineText }

func (g *Graph) describe() {
	g.outline = Outline{}
	reads := []any{g.Reads}
	for _, n := range g.Nodes {
		if g.Inner { // its routes are made as it runs, and it keeps its own state whole
			g.outline[n.ID()] = OutlineNode{Form: n.Form()}
			continue
		}
		described := OutlineNode{Writes: n.Writes, Form: n.Form()}
		for _, name := range n.successors() {
			if next := g.byName[name]; next.rank > n.rank && !slices.Contains(described.Next, next.ID()) {
				described.Next = append(described.Next, next.ID())
			}
		}
		g.outline[n.ID()], reads = described, append(reads, n.Reads, n.Skippable, n.successors())
	}
	g.outlineText = jsonx.Must(g.outline)
	// No job needs the old reads, but a change in them must bring a new comparison.
	sum := sha256.Sum256(slices.Concat(g.outlineText, jsonx.Must(reads), jsonx.Must([]any{g.Name, g.Version, g.Start})))
	g.outlineDigest = hex.EncodeToString(sum[:6])
}

// Form is what decides the paths and names of a node's effects. A half-done task whose form changes would make them anew.
func (n *Node) Form() string {
	form := n.Sub().Name
	if n.Kind == "http" || n.Kind == "nats" || n.Kind == TaskKind {
		form = "request"
	}
	if n.Kind == "enqueue" {
		form = "enqueue"
	}
	if n.Each != nil {
		return "each " + form
	}
	return form
}
