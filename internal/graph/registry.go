package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Source is anything that yields a compiled graph. Its method is unexported so
// that public graph types can carry one without showing this package to users.
type Source interface{ build() (*Graph, error) }

// Handle makes the type that embeds it a Source.
type Handle struct{ compile func() (*Graph, error) }

// NewHandle returns a Handle that calls compile.
func NewHandle(compile func() (*Graph, error)) Handle { return Handle{compile} }

func (h Handle) build() (*Graph, error) { return h.compile() }

func (g *Graph) build() (*Graph, error) { return g, nil }

// Build returns the source's compiled graph.
func Build(source Source) (*Graph, error) { return source.build() }

// Registry holds graphs by name, highest version first.
type Registry map[string][]*Graph

// Add refuses a second graph of the same name and version.
func (r Registry) Add(g *Graph) error {
	if r.Find(g.Name, g.Version) != nil {
		return fmt.Errorf("graph %q version %d is defined twice", g.Name, g.Version)
	}
	r[g.Name] = append(r[g.Name], g)
	slices.SortFunc(r[g.Name], func(a, b *Graph) int { return cmp.Compare(b.Version, a.Version) })
	return nil
}

// All returns every version of every graph.
func (r Registry) All() []*Graph { return slices.Concat(slices.Collect(maps.Values(r))...) }

// Find returns a graph, or nil. Version 0 means the highest.
func (r Registry) Find(name string, version int) *Graph {
	for _, g := range r[name] {
		if version == 0 || g.Version == version {
			return g
		}
	}
	return nil
}

// Unclear stands for a subgraph's version where nothing says which one its caller was written for.
const Unclear = -1

// SubgraphVersions gives the versions that a new job of g keeps of the graphs that it calls with no version: the highest.
// The highest may have been written for a later version of g, if there is one.
func (r Registry) SubgraphVersions(g *Graph) map[string]int {
	versions := map[string]int{}
	for _, name := range r.Subgraphs(g, g.Start, nil) {
		if len(r[name]) > 1 && r.Find(g.Name, 0) != g {
			versions[name] = Unclear
		} else if child := r.Find(name, 0); child != nil {
			versions[name] = child.Version
		}
	}
	return versions
}

// Subgraphs names the graphs that g calls with no version, from some of its nodes on, and those that they call so.
// It follows each at the version that versions gives it, or else the highest.
func (r Registry) Subgraphs(g *Graph, from []string, versions map[string]int) []string {
	var names []string
	seen := map[*Node]bool{}
	var visit func(*Graph, []string)
	visit = func(g *Graph, from []string) {
		for _, n := range g.nodes(slices.Concat(from, handlerTargets(g.OnError))) {
			if seen[n] {
				continue
			}
			seen[n] = true
			if sub := n.Sub(); sub.Name != "" {
				if sub.Graph == nil && sub.Version == 0 {
					names, sub.Version = append(names, sub.Name), versions[sub.Name]
				}
				if child := r.Child(sub, sub.Version); child != nil {
					visit(child, child.Start)
				}
			}
			visit(g, append(n.successors(), n.Undo))
		}
	}
	visit(g, from)
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Child finds a subgraph at the version that it began with, which is 0 if it has not begun.
func (r Registry) Child(sub Sub, version int) *Graph {
	if g := sub.Graph; g != nil && (version == 0 || version == g.Version) {
		return g
	}
	return r.Find(sub.Name, version)
}
