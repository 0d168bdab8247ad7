package deadletter

import (
	"context"
	"maps"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// byKindAlone reports whether an entry's kind says if it is selected.
func (s Selection) byKindAlone() bool {
	return len(s.IDs)+len(s.Labels) == 0 && s.Since.IsZero() && s.Node == "" && s.Through == 0
}

// tallied groups a selection by the tally in Redis, and reads only the entries that came after that.
// If the stream has lost any that the tally counts, as in a replay, it reads them all and stores a new one.
func (c *Client) tallied(ctx context.Context, s Selection) (groups grouping, err error) {
	stream, err := c.handover.JS.Stream(ctx, c.handover.Namespace.DeadStream())
	if noStream(err) {
		return grouping{}, nil
	} else if err != nil {
		return nil, wire.StreamError(c.handover.Namespace.DeadStream(), err)
	}
	stored := c.handover.Store.Tally(ctx)
	info, err := stream.Info(ctx) // after the tally, which must not be ahead of it
	if err != nil {
		return nil, err
	}
	s.Through = info.State.LastSeq
	spans := stored.From <= info.State.FirstSeq && stored.Through <= s.Through
	if counted := total(stored); spans && counted <= info.State.Msgs && counted+s.Through-stored.Through >= info.State.Msgs {
		t, newest, err := c.extend(ctx, stored, s.Through)
		if err != nil {
			return nil, err
		}
		if groups, holds := groupsOf(ctx, stream, s, t, newest); holds && total(t) == info.State.Msgs {
			if t.Through > stored.Through {
				_ = c.handover.Store.SaveTally(ctx, t) // or the next call reads them again
			}
			return groups, nil
		}
	}
	t, newest, err := c.extend(ctx, store.Tally{}, s.Through)
	if err != nil {
		return nil, err
	}
	_ = c.handover.Store.SaveTally(ctx, t) // likewise
	groups, _ = groupsOf(ctx, stream, s, t, newest)
	return groups, nil
}

func total(t store.Tally) (count uint64) {
	for _, r := range t.Rows {
		count += uint64(r.Count)
	}
	return count
}

// extend counts the entries after a tally's too. It returns the newest of each kind among those.
func (c *Client) extend(ctx context.Context, t store.Tally, through uint64) (store.Tally, map[record.DeadKind]letter, error) {
	rows, newest := map[record.DeadKind]store.Row{}, map[record.DeadKind]letter{}
	maps.Copy(rows, t.Rows)
	for l, err := range c.scanFrom(ctx, Selection{Through: through}, t.Through) {
		if err != nil {
			return t, nil, err
		}
		kind := l.Kind()
		row := rows[kind].Add(l.row())
		if rows[kind] = row; row.Newest == l.sequence {
			newest[kind] = l
		}
	}
	return store.Tally{Through: through, Rows: rows}, newest, nil
}

// groupsOf fetches each newest entry that is not known. If one is not what the tally says, the tally is not this stream's.
func groupsOf(ctx context.Context, stream jetstream.Stream, s Selection, t store.Tally, newest map[record.DeadKind]letter) (_ grouping, holds bool) {
	groups := grouping{}
	for kind, row := range t.Rows {
		l, known := newest[kind]
		if !known {
			msg, err := stream.GetMsg(ctx, row.Newest)
			if err != nil {
				return nil, false
			}
			if l = openLetter(msg.Header, msg.Sequence, msg.Time); l.Kind() != kind || !l.Died.Equal(row.Last) {
				return nil, false
			}
		}
		if s.matches(l) {
			groups.addRow(l, row)
		}
	}
	return groups, true
}
