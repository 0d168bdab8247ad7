package deadletter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
)

// Group is the entries that share a graph, a node, a class and a cause. The cause is the raw
// error with its status and its error codes, and without its ids and other numbers.
type Group struct {
	// ID depends on those four alone, so it is the same whenever and wherever it is computed.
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
type grouping map[kind]*grouped

type grouped struct {
	Group
	newest letter
}

func (all grouping) add(l letter) {
	k := l.kind()
	g := all[k]
	if g == nil {
		g = &grouped{Group: Group{ID: l.group(), Graph: k.graph, Node: k.node, Class: k.class, First: l.Died}}
		all[k] = g
	}
	if g.Count++; l.Died.Before(g.First) {
		g.First = l.Died
	}
	if !l.Died.Before(g.Last) {
		g.Last, g.newest = l.Died, l
	}
}

// largest returns up to n of the groups, with their examples.
func (c *Client) largest(ctx context.Context, all grouping, n int) ([]Group, error) {
	sorted := slices.SortedFunc(maps.Values(all), func(a, b *grouped) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last), cmp.Compare(a.ID, b.ID))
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
		g := sorted[len(groups)].Group
		g.Example = example
		groups = append(groups, g)
	}
	return groups, nil
}
