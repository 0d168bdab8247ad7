package graphtest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/record"
)

// reconcileName follows the name of a node, for the request that asks whether its call happened.
const reconcileName = "reconcile"

// graphs is the graph under test and those that it may call, loaded with one environment.
type graphs struct {
	tested *graph.Graph
	all    graph.Registry
	unset  map[*graph.Graph][]string
}

// load never reads the real environment, so a test needs no secret and passes on any machine.
func (f *file) load(values env, kinds map[string]graphfile.Kind, p *provider) (*graphs, []Problem) {
	g, unread := &graphs{all: graph.Registry{}, unset: map[*graph.Graph][]string{}}, maps.Clone(values)
	o := graphfile.Options{
		Kinds: kinds, Complete: true, StandIn: p.standIn,
		Unset: func(in *graph.Graph, names []string) { g.unset[in] = names },
		LookupEnv: func(name string) (string, bool) {
			if delete(unread, name); values[name] == nil {
				return "", false
			}
			return values[name].Value, true
		},
	}
	loaded, err := graphfile.Load(append([]string{f.graph}, f.others...), o)
	if err != nil && f.others == nil { // only now, since a graph that stands alone may lie among other YAML
		loaded, err = graphfile.Load([]string{f.graph, filepath.Dir(f.graph)}, o)
	}
	if err != nil {
		return nil, mistakes(err)
	}
	for _, one := range loaded {
		_ = g.all.Add(one) // Load has refused any that is defined twice
	}
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(unread)) {
		problems = append(problems, problemf(values[name].Line, "no graph reads env.%s", name))
	}
	g.tested = loaded[0]
	return g, problems
}

// lacksEnv looks only at the graphs that the job can reach.
func (g *graphs) lacksEnv() []Problem {
	var names []string
	seen := map[*graph.Graph]bool{}
	var visit func(*graph.Graph)
	visit = func(in *graph.Graph) {
		if in != nil && !seen[in] {
			seen[in], names = true, append(names, g.unset[in]...)
			for _, n := range in.Nodes {
				visit(g.child(n))
			}
		}
	}
	if visit(g.tested); names == nil {
		return nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return []Problem{problemf(1, "a test reads no real environment; give the graph's variables made-up values:\nenv:\n  %s: …", strings.Join(names, ": …\n  "))}
}

// child returns the graph or the agent's loop that a node runs, or nil.
func (g *graphs) child(n *graph.Node) *graph.Graph { return g.all.Child(n.Sub(), n.Version) }

// unknownNodes checks names such as "pay", "ship[2]/label" and "pay/reconcile". Callers must be nodes that make calls.
func (g *graphs) unknownNodes(callers, others []*yaml.Node) (problems []Problem) {
	for i, name := range slices.Concat(callers, others) {
		switch n, problem := g.node(name.Value); {
		case problem != "":
			problems = append(problems, problemf(name.Line, "there is no node %q%s", name.Value, problem))
		case i >= len(callers):
		case n.Subgraph != "":
			problems = append(problems, problemf(name.Line, "%q runs a subgraph; name the node in it that makes the call, as %[1]s/NODE", name.Value))
		case !strings.Contains(name.Value, "/") && n.Kind == "", slices.Contains([]string{"ask", "sleep", "wait", "fail"}, n.Kind):
			problems = append(problems, problemf(name.Line, "%q makes no call; a question needs answers, and a wait needs signals", name.Value))
		}
	}
	return problems
}

// node finds a node by its name in a test file, or returns the hint that follows a message.
func (g *graphs) node(name string) (n *graph.Node, hint string) {
	in := g.tested
	for part := range strings.SplitSeq(name, "/") {
		if in == nil && part == reconcileName {
			continue
		} else if in == nil {
			return nil, fmt.Sprintf("; %q runs no subgraph and has no tools", n.Name)
		}
		var known []string
		for _, n := range in.Nodes {
			known = append(known, n.Name)
		}
		plain := record.AnyItem(part)
		if !slices.Contains(known, plain) {
			return nil, graphfile.Hint(plain, known)
		} else if n = in.Node(plain); plain != part && n.Each == nil {
			return nil, fmt.Sprintf("; %q has no items", plain)
		}
		in = g.child(n)
	}
	return n, ""
}

// undoes reports whether a name in a test file is that of an undo node, or of a node within one.
func (g *graphs) undoes(name string) bool {
	in := g.tested
	for part := range strings.SplitSeq(record.AnyItem(name), "/") {
		if in == nil || in.Node(part) == nil {
			break
		} else if slices.ContainsFunc(in.Nodes, func(n *graph.Node) bool { return n.Undo == part }) {
			return true
		}
		in = g.child(in.Node(part))
	}
	return false
}

// matches reports whether a name in a test file is for a task. One with no index is for every item.
func matches(name, task string) bool {
	return slices.EqualFunc(strings.Split(name, "/"), strings.Split(task, "/"), func(part, ofTask string) bool {
		return part == ofTask || part == record.AnyItem(ofTask)
	})
}
