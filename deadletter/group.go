package deadletter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// Group is the entries that share a graph, a node, a class and a cause. The cause is the raw
// error with its status and its error codes, and without its ids and other numbers.
type Group struct {
	// ID depends only on the graph, the node, the class and the cause, so a script can keep it.
	ID    string        `json:"id"`
	Graph string        `json:"graph"`
	Node  string        `json:"node"`
	Class failure.Class `json:"class"`

	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Example is the newest entry, as [Client.List] gives it.
	Example Entry `json:"example"`
}

// Groups sorts the selected entries into groups, the largest first.
func (c *Client) Groups(ctx context.Context, s Selection) ([]Group, error) {
	if s.byKindAlone() && s.validate() == nil {
		groups, err := c.tallied(ctx, s)
		if err != nil {
			return nil, err
		}
		return c.largest(ctx, groups, len(groups))
	}
	s, err := c.pin(ctx, s)
	if err != nil {
		return nil, err
	}
	groups := grouping{}
	for l, err := range c.letters(ctx, s) {
		if err = cmp.Or(err, l.absent); err != nil {
			return nil, err
		}
		groups.add(l)
	}
	return c.largest(ctx, groups, len(groups))
}

// grouping is groups in the making. Their ids are hashes, too slow to work out for each entry.
type grouping map[record.DeadKind]*grouped

type grouped struct {
	store.Row
	id     string
	newest letter
}

func (all grouping) add(l letter) { all.addRow(l, l.row()) }

// addRow takes some entries of one kind, and the newest of them.
func (all grouping) addRow(l letter, row store.Row) {
	k := l.Kind()
	k.Queue = "" // a group spans them
	g := all[k]
	if g == nil {
		g = &grouped{id: l.group()}
		all[k] = g
	}
	if g.Row = g.Add(row); g.Newest == l.sequence {
		g.newest = l
	}
}

// largest returns up to n of the groups, with their examples.
func (c *Client) largest(ctx context.Context, all grouping, n int) ([]Group, error) {
	sorted := slices.SortedFunc(maps.Values(all), func(a, b *grouped) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last), cmp.Compare(a.id, b.id))
	})[:min(n, len(all))]
	var examples []letter
	for _, g := range sorted {
		examples = append(examples, g.newest)
	}
	groups := make([]Group, 0, len(examples))
	for example, err := range ordered(each(examples), func(l letter) (Entry, error) { return c.brief(ctx, l) }) {
		if err != nil {
			return nil, err
		}
		g := sorted[len(groups)]
		k := g.newest.Kind()
		groups = append(groups, Group{ID: g.id, Graph: k.Graph, Node: k.Node, Class: k.Class, Count: g.Count, First: g.First, Last: g.Last, Example: example})
	}
	return groups, nil
}
