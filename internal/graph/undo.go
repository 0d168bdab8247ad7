package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn/cairn/failure"
)

// Undone is what an undo is told of the task whose work it takes back.
type Undone struct {
	Node string // the task, as events have it
	// Result is what the task gave to [Runtime.Leave], or else the result of its only effect. It may be nil.
	Result json.RawMessage
	Item   json.RawMessage
	Index  int // of Item; -1 outside a fan-out
	// Effects has those that happened, oldest first: the task's own, or those in its subgraph that have no nearer undo.
	Effects []Happened
	// Partial says that the task is a subgraph that had not finished, and so has no result.
	Partial bool
}

// ErrNoSuchEffect is for an undo that asks about an effect which did not happen.
var ErrNoSuchEffect = errors.New("the effect did not happen")

// Happened is an effect that happened.
type Happened struct {
	Node, Name, Key string
	Result          json.RawMessage
}

// UndoesOn reports whether a failure of the class undoes a job of the graph.
func (g *Graph) UndoesOn(class failure.Class) bool { return slices.Contains(g.UndoOn, class) }

// UndoOnProblem says why a graph cannot have such an UndoOn, or is empty.
func UndoOnProblem(classes []failure.Class) string {
	for _, class := range classes {
		switch {
		case !slices.Contains(failure.Classes(), class):
			return fmt.Sprintf("undo_on: %q is not a failure class", class)
		case class == failure.InDoubt, class == failure.Crash, class == failure.UnknownGraph:
			return fmt.Sprintf("undo_on: a job that fails as %s needs an operator, who can undo it with `cairn dlq discard --undo`", class)
		}
	}
	return ""
}

// checkUndos keeps the undos apart from the job's way forward.
func (g *Graph) checkUndos() error {
	reached := map[*Node]bool{}
	for _, n := range g.nodes(slices.Concat(g.Start, handlerTargets(g.OnError))) {
		reached[n] = true
	}
	for _, n := range g.Nodes {
		for _, next := range g.nodes(n.successors()) {
			reached[next] = true
		}
	}
	for _, n := range g.Nodes {
		if n.Undo == "" {
			continue
		} else if err := g.checkTargets(n.Name, []string{n.Undo}); err != nil {
			return err
		}
		var problem string
		switch undo := g.byName[n.Undo]; {
		case reached[undo]:
			problem = "no edge may lead to it"
		case undo.Undo != "":
			problem = "it cannot have an undo itself"
		case undo.Each != nil:
			problem = "it runs once for each item by itself, and cannot fan out"
		case len(undo.successors())+len(undo.Routes) > 0 || undo.Router != nil || undo.Join:
			problem = "it can have no edges, handlers or join; for several steps, let it call a subgraph"
		default:
			continue
		}
		return &Error{Graph: g.Name, Node: g.byName[n.Undo].Name, Problem: fmt.Sprintf("it is the undo of %q, so %s", n.Name, problem)}
	}
	return nil
}
