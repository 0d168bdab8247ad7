package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func TestTheScriptsFollowTheTableOfMoves(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRealRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	makes := map[Move]func(*Lease) error{
		commit:  func(l *Lease) error { return l.Commit(ctx, put("a", "1")) },
		renew:   func(l *Lease) error { return f.Renew(ctx, []*Lease{l})[l] },
		succeed: func(l *Lease) error { _, err := l.Finish(ctx, succeeded(), time.Hour); return err },
	}
	for status, move := range releases {
		makes[move] = func(l *Lease) error { _, _, err := l.Release(ctx, Release{Status: status}); return err }
	}
	for _, move := range []Move{Cancel, Resume, Resolve, Replay, Discard, Close} {
		makes[move] = func(l *Lease) error {
			f.ok(client.HSet(ctx, l.keys[0], "token", "").Err()) // a leased job would be queued only later
			_, err := f.Amend(ctx, Amendment{ID: l.id, Generation: AnyGeneration, Move: move})
			return err
		}
	}
	makes[claim] = func(l *Lease) error {
		f.ok(client.HSet(ctx, l.keys[0], "token", "", "due", 1).Err())
		_, err := f.Claim(ctx, delivery(l.id, time.Hour))
		return err
	}
	for move, try := range makes {
		for _, from := range stored {
			id := fmt.Sprint(move, " from ", from)
			lease := f.claim(delivery(id, time.Hour), Claimed).Lease
			f.job(id) // which unpacks it, as every script does that sets a status
			f.ok(client.HSet(ctx, lease.keys[0], "status", string(from)).Err())
			to, allowed := move.From(from)
			err := try(lease)
			if got, want := f.job(id).Status, cmp.Or(to, from); got != want {
				t.Errorf("%s left the job %s; want %s", id, got, want)
			}
			if !allowed && move != claim && err == nil { // a claim's refusal is its verdict
				t.Errorf("%s was not refused", id)
			}
		}
	}
}

func TestPromisesAboutMoves(t *testing.T) {
	for _, row := range moves {
		for _, from := range row.from {
			to, _ := row.move.From(from)
			switch {
			case row.to != unchanged && to != row.to:
				t.Errorf("two rows have %s from %s", row.move, from)
			case slices.Contains(ending, from) && to != from:
				t.Errorf("%s brings a %s job back", row.move, from)
			case from == jobs.Dead && to != from && !slices.Contains([]Move{Replay, Discard, undo}, row.move):
				t.Errorf("%s moves a dead job though nobody has asked", row.move)
			}
		}
	}
}

func TestTheManualShowsTheMoves(t *testing.T) {
	shown := [][]string{{"Move", "from", "to", "when"}}
	for _, row := range moves {
		from := strings.ReplaceAll(strings.Trim(fmt.Sprint(row.from), "[]"), " ", ", ")
		shown = append(shown, []string{"`" + string(row.move) + "`", from, string(row.to), row.when})
	}
	testenv.WantTable(t, "architecture.md", shown)
}
