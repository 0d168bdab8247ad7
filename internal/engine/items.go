package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cairn/cairn/internal/record"
)

// addItems adds a task for each item of a fan-out, under the number that its value has had so far.
func (l *loop) addItems(ctx context.Context, s *step, g *group) outcome {
	f, each := s.frame, g.node.Each
	items, o := evaluate(ctx, func() ([]json.RawMessage, error) { return each.Items(ctx, f.view(g.due.Error)) })
	if o.ends() {
		return o
	}
	if len(items) > f.limits.Items {
		return failedWith(structural("it has %d items; the limit for one fan-out is %d", len(items), f.limits.Items))
	}
	g.parallel = cmp.Or(each.Parallel, defaultParallel)
	s.items += len(items)
	path := f.TaskPath(*g.due)
	before, err := l.records.Items(path)
	if err != nil {
		return failedWith(err)
	}
	now, err := l.numberItems(s, path, before, items)
	if err != nil && before.Program != l.Program {
		// A worker of the build that listed them may be there to go on.
		return unfit(f, fmt.Sprintf("node %q: %v", g.node.Name, err))
	} else if err != nil {
		return failedWith(err)
	}
	for i, item := range items {
		t := &task{path: record.ItemPath(path, now.Number(i)), index: i, item: item}
		if err := l.addTask(s, g, t); err != nil {
			return failedWith(err)
		}
		if before.Count() == 0 && t.record.Done && t.record.Item != record.Checksum(item) {
			return failedWith(itemGone(i))
		}
	}
	return outcome{}
}

// numberItems matches a list with the one that the fan-out had before. An item that has finished or
// made an effect must still be in it: nobody can tell whether another has taken its place, or whether its result still counts.
func (l *loop) numberItems(s *step, path string, before record.Items, items []json.RawMessage) (record.Items, error) {
	bound := func(number int) bool {
		item := record.ItemPath(path, number)
		t, _, _ := l.records.Task(item, "") // addTask reports any damage
		return l.ledger.acted(item) || t.Done && !t.Tolerated && !t.Handled()
	}
	now, left := before.Match(items, bound)
	if before.List == nil {
		now.Program = l.Program
	}
	gone := map[string]bool{}
	for _, number := range left {
		if bound(number) {
			return now, itemGone(before.Index(number))
		}
		gone[record.ItemPath(path, number)] = true
	}
	if len(gone) > 0 {
		s.withdrawn = append(s.withdrawn, l.openOf(func(task string) bool {
			return slices.ContainsFunc(record.Lineage(task), func(path string) bool { return gone[path] })
		})...)
	}
	if s.needsClearing = true; !bytes.Equal(now.List, before.List) {
		s.numbering = append(s.numbering, now.Record(path))
	}
	return now, nil
}

func itemGone(index int) error {
	return structural("item %d has finished or made an effect, and the list no longer has it; "+
		"keep it in the list as it was, at any place, and it does not run again", index)
}
