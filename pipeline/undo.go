package pipeline

import (
	"context"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// Undo names the node that compensates for n, as in a saga.
// It takes back what each visit or item of n has done, if the job is cancelled, fails in a class of
// [UndoOn] or is discarded with its undos. Undos run one at a time, the latest work first. It returns n.
//
// No edge may lead to undo or from it. It gets the effects from package idempotency's Undone, and the item from
// [UndoneItem]. It sees the last state, with the fields that the visit set as that left them.
func (n *Node[S]) Undo(undo *Node[S]) *Node[S] {
	node := n.edit()
	if node.Undo != "" {
		n.def.Mistake(node.Name, "it has two undos; for several steps, use a subgraph")
	}
	for _, name := range namesOf(n.def, node.Name, Nodes[S]{undo}) {
		node.Undo = name
	}
	return n
}

// UndoOn makes a job that fails in one of the classes run its undos, and end undone. By default a job that fails
// is a dead letter with its work standing, so that it can be replayed. A subgraph's UndoOn is ignored.
func UndoOn(classes ...failure.Class) GraphOption {
	return graphSetting(func(g *graph.Graph) { g.UndoOn = append(g.UndoOn, classes...) })
}

// UndoneItem returns the item of an [Each] whose work the running node undoes.
func UndoneItem[I any](ctx context.Context) (I, error) {
	t := graph.TryFrom(ctx)
	if t == nil || t.Undone == nil || t.Undone.Index < 0 {
		return *new(I), failure.New(failure.Structural, "pipeline.UndoneItem needs the context of a node that undoes an Each")
	}
	return typed.DecodeValue[I]("the item", t.Undone.Item)
}
