package store

import (
	"slices"
	"testing"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
)

func TestDoneIsInOrderAndLeavesOutHandledFailures(t *testing.T) {
	history := []events.Event{
		{Kind: events.NodeFailed, Node: "price[1]"}, // tolerated
		{Kind: events.NodeCompleted, Node: "price"},
		{Kind: events.NodeFailed, Node: "note"}, // and replayed
		{Kind: events.NodeCompleted, Node: "note"},
		{Kind: events.NodeFailed, Node: "pay"},
		{Kind: events.NodeFailed, Node: "mail[0]"},
		{Kind: events.NodeCompleted, Node: "void"},
	}
	got := completed([]string{"mail", "note", "pay", "price", "too-old", "void"}, history, nil)
	if want := []string{"too-old", "price", "note", "void"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANodeThatFailedUnderOneNameIsDoneUnderItsNext(t *testing.T) {
	names := renamesOf(&graph.Shape{Nodes: []graph.ShapeNode{{Name: "check2", Was: []string{"check"}}, {Name: "pay2", Was: []string{"pay"}}}})
	history := []events.Event{{Kind: events.NodeCompleted, Node: "check"}, {Kind: events.NodeFailed, Node: "pay[0]"}, {Kind: events.NodeCompleted, Node: "pay2"}}
	if got := completed(names.all([]string{"pay", "check"}), history, names); !slices.Equal(got, []string{"check2", "pay2"}) {
		t.Errorf("got %q", got)
	}
}
