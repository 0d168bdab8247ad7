package store

import (
	"slices"
	"testing"

	"github.com/cairn/cairn/events"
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
	got := completed([]string{"mail", "note", "pay", "price", "too-old", "void"}, history)
	if want := []string{"too-old", "price", "note", "void"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
