package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph/policy"
	"github.com/cairn/cairn/internal/schedule"
)

// Error is a mistake in a graph. Node and Target let a graph file find the line.
type Error struct {
	Graph, Node string
	Target      string // the name that matches no node, if that is the mistake
	Problem     string
}

func (e *Error) Error() string {
	if e.Node == "" {
		return fmt.Sprintf("graph %q: %s", e.Graph, e.Problem)
	}
	return fmt.Sprintf("graph %q: node %q: %s", e.Graph, e.Node, e.Problem)
}

// Compile checks the graph and prepares it to run. Its error is a *Error.
func (g *Graph) Compile() error {
	g.Version = cmp.Or(g.Version, 1)
	if problem := g.problem(); problem != "" {
		return &Error{Graph: g.Name, Problem: problem}
	}
	g.byName = make(map[string]*Node, len(g.Nodes))
	for i, n := range g.Nodes {
		n.order = i
		if problem := cmp.Or(g.register(n), n.problem()); problem != "" {
			return &Error{Graph: g.Name, Node: n.Name, Problem: problem}
		}
	}
	if err := g.checkTargets("", append(handlerTargets(g.OnError), g.Start...)); err != nil {
		return err
	}
	for _, n := range g.Nodes {
		if err := g.checkTargets(n.Name, n.successors()); err != nil {
			return err
		}
	}
	if err := g.checkUndos(); err != nil {
		return err
	}
	if err := g.analyse(); err != nil {
		return err
	}
	g.describe()
	return nil
}

func (g *Graph) problem() string {
	l := g.Limits
	switch {
	case !names.Valid(g.Name):
		return "bad name; " + names.Rule
	case g.Version < 0:
		return "the version must be 1 or more"
	case len(g.Start) == 0:
		return "no start node"
	case min(l.Steps, l.Visits, l.Depth, l.Retries, l.Items, l.StateBytes, l.JobBytes, l.Nesting, l.ErrorBytes) < 0 || l.Time < 0:
		return "a limit cannot be negative"
	case g.FreshStart != nil && g.FreshStart.Attempts < 1:
		return "a fresh start needs 1 or more attempts, the first run included"
	case g.Retention < 0:
		return "the retention cannot be negative"
	case g.Order != nil && g.Order.Problem() != "":
		return "order: " + g.Order.Problem()
	case len(g.Labels) > label.Most:
		return fmt.Sprintf("it has %d labels; the limit is %d", len(g.Labels), label.Most)
	}
	for i, l := range g.Labels {
		if err := label.CheckKey(l.Key); err != nil {
			return err.Error()
		} else if slices.ContainsFunc(g.Labels[:i], func(other Label) bool { return other.Key == l.Key }) {
			return fmt.Sprintf("the label %q is set twice", l.Key)
		}
	}
	for i, s := range g.Schedules {
		if problem := g.ScheduleProblem(s); problem != nil {
			return fmt.Sprintf("schedule %q: %v", s.Name, problem)
		} else if slices.ContainsFunc(g.Schedules[:i], func(other schedule.Spec) bool { return other.Name == s.Name }) {
			return fmt.Sprintf("the schedule %q is declared twice", s.Name)
		}
	}
	for field, op := range g.Merge {
		if op != Append && op != Add && op != Merge {
			return fmt.Sprintf("field %q has no such merge rule; use append, sum or merge", field)
		}
	}
	return cmp.Or(policyProblem(g.Retry), handlerProblem(g.OnError), UndoOnProblem(g.UndoOn))
}

// ScheduleProblem returns what is wrong with one of the graph's schedules, as a *schedule.Mistake.
func (g *Graph) ScheduleProblem(s schedule.Spec) error {
	if !names.Valid(strings.TrimPrefix(s.Name, g.Name+"/")) {
		return &schedule.Mistake{Field: "name", Problem: "bad name; " + names.Rule}
	} else if err := s.Check(); err != nil || g.CheckInput == nil {
		return err
	}
	if err := g.CheckInput(g.Adopt(SplitState(string(s.Input)))); err != nil {
		return &schedule.Mistake{Field: "input", Problem: "every run would be refused, since its input does not fit the graph: " + err.Error()}
	}
	return nil
}

func (g *Graph) register(n *Node) string {
	for _, name := range append([]string{n.Name}, n.Was...) {
		switch {
		case !names.Valid(name):
			return fmt.Sprintf("bad name %q; %s", name, names.Rule)
		case name == "end":
			return `the name "end" is reserved`
		case g.byName[name] != nil:
			return fmt.Sprintf("the name %q is used twice", name)
		}
		g.byName[name] = n
	}
	return ""
}

func (n *Node) problem() string {
	switch {
	case n.Timeout < 0, n.Router != nil && n.Router.Timeout < 0:
		return "the timeout cannot be negative"
	case n.Each != nil && (n.Each.Parallel < 0 || n.Each.Tolerate < 0):
		return "parallel and tolerate cannot be negative"
	case n.Router != nil && len(n.Routes)+len(n.Next) > 0:
		return "it has both a router and fixed edges; choose one"
	case n.Router != nil && policyProblem(n.Router.Retry) != "":
		return policyProblem(n.Router.Retry)
	}
	return cmp.Or(policyProblem(n.Retry), handlerProblem(n.OnError))
}

func policyProblem(p failure.Policy) string {
	if err := policy.Validate(p); err != nil {
		return "retry: " + err.Error()
	}
	return ""
}

func handlerProblem(handlers []Handler) string {
	for _, h := range handlers {
		for _, class := range h.On {
			if !slices.Contains(failure.Classes(), class) {
				return fmt.Sprintf("on_error: %q is not a failure class", class)
			}
			if class == failure.InDoubt {
				return "on_error: no handler can take in_doubt; an operator resolves it"
			}
		}
	}
	return ""
}

func handlerTargets(handlers []Handler) []string {
	var targets []string
	for _, h := range handlers {
		targets = append(targets, h.To)
	}
	return targets
}

func (n *Node) successors() []string {
	targets := slices.Concat(n.Next, n.Targets, handlerTargets(n.OnError))
	for _, route := range n.Routes {
		targets = append(targets, route.To...)
	}
	return targets
}

func (g *Graph) checkTargets(from string, targets []string) error {
	for _, name := range targets {
		if g.byName[name] == nil {
			return &Error{Graph: g.Name, Node: from, Target: name, Problem: fmt.Sprintf("there is no node %q", name)}
		}
	}
	return nil
}

// analyse ranks the nodes, finds those that nothing reaches, and works out
// which nodes each join has to wait for.
func (g *Graph) analyse() error {
	predecessors := map[*Node][]*Node{}
	seen := map[*Node]bool{}
	rank := len(g.Nodes)
	var visit func(*Node)
	visit = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, name := range n.successors() {
			next := g.byName[name]
			predecessors[next] = append(predecessors[next], n)
			visit(next)
		}
		rank--
		n.rank = rank
	}
	for _, name := range slices.Concat(g.Start, handlerTargets(g.OnError)) {
		visit(g.byName[name])
	}
	for _, n := range g.Nodes {
		if seen[n] && n.Undo != "" {
			visit(g.byName[n.Undo])
		}
	}
	for _, n := range g.Nodes {
		if !seen[n] {
			return &Error{Graph: g.Name, Node: n.Name, Problem: "no path from the start reaches it"}
		}
		if n.Join {
			n.upstreams = upstreamsOf(n, predecessors)
		}
	}
	return nil
}

func upstreamsOf(join *Node, predecessors map[*Node][]*Node) map[*Node]bool {
	found := reach([]*Node{join}, func(n *Node) []*Node { return predecessors[n] }, nil)
	delete(found, join)
	return found
}
