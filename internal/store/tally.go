package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// The tally counts the dead-letter stream's entries by kind, up to a sequence, so that grouping them need not
// read them. It is only a cache, which its reader must hold against the stream. A deletion drops it, and the next entry begins another.
//
// It is one hash. A kind's field is that kind as JSON, and has its Row with spaces between.
const (
	tallyLife = 7 * 24 * time.Hour
	mostKinds = 1000
	mostNotes = 5000
	nanos     = "%019d" // so that Lua, whose numbers are too short, can compare times as text
)

// Tally has a row for each kind of the entries between two sequences.
type Tally struct {
	From, Through uint64
	Rows          map[record.DeadKind]Row
}

// Row counts some dead letters. Newest is the sequence of the one that died last.
type Row struct {
	Count       int
	First, Last time.Time
	Newest      uint64
}

// Add counts other's letters too.
func (r Row) Add(other Row) Row {
	if r.Count == 0 || other.First.Before(r.First) {
		r.First = other.First
	}
	if r.Count == 0 || other.Last.After(r.Last) || other.Last.Equal(r.Last) && other.Newest > r.Newest {
		r.Last, r.Newest = other.Last, other.Newest
	}
	r.Count += other.Count
	return r
}

func (s *Store) tallyKey() []string { return []string{s.prefixes[0] + "tally"} }

// NoteDead adds a new entry to the tally.
func (s *Store) NoteDead(ctx context.Context, sequence uint64, d record.DeadLetter) error {
	_, err := s.run(ctx, tallyScript, s.tallyKey(), tallyLife.Milliseconds(), "note", sequence, string(jsonx.Must(d.Kind())), fmt.Sprintf(nanos, d.Died.UnixNano()))
	return err
}

// DropTally is for whoever deletes an entry.
func (s *Store) DropTally(ctx context.Context) error { return s.client.Del(ctx, s.tallyKey()...).Err() }

// SaveTally replaces the tally with one of the whole stream, unless the new one is empty, or too large to be of use.
func (s *Store) SaveTally(ctx context.Context, t Tally) error {
	if len(t.Rows) == 0 || len(t.Rows) > mostKinds {
		return nil
	}
	args := []any{tallyLife.Milliseconds(), "save", t.Through}
	for kind, r := range t.Rows {
		args = append(args, string(jsonx.Must(kind)), fmt.Sprintf("%d "+nanos+" "+nanos+" %d", r.Count, r.First.UnixNano(), r.Last.UnixNano(), r.Newest))
	}
	_, err := s.run(ctx, tallyScript, s.tallyKey(), args...)
	return err
}

// Tally returns what can be read of the tally.
func (s *Store) Tally(ctx context.Context) Tally {
	t := Tally{Rows: map[record.DeadKind]Row{}}
	for field, value := range s.client.HGetAll(ctx, s.tallyKey()[0]).Val() {
		var kind record.DeadKind
		var r Row
		var first, last int64
		if field == "through" {
			t.Through, _ = strconv.ParseUint(value, 10, 64)
		} else if field == "from" {
			t.From, _ = strconv.ParseUint(value, 10, 64)
		} else if _, err := fmt.Sscanf(value, "%d %d %d %d", &r.Count, &first, &last, &r.Newest); err == nil && json.Unmarshal([]byte(field), &kind) == nil {
			r.First, r.Last = time.Unix(0, first).UTC(), time.Unix(0, last).UTC()
			t.Rows[kind] = r
		}
	}
	return t
}
