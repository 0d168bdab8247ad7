package takers

import (
	"context"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
)

// frozen is the shortest stop of the process that a witness tells from a busy machine.
const frozen = time.Second

// witness knows for how long this process could have had every beat. A taker is not to blame for the time in which
// `cairn serve` was being deployed, or a server was away.
type witness struct {
	client *handover.Client

	mu sync.Mutex
	// These are when it began, last looked, last found that it had been frozen, and last found NATS away.
	began, looked, thawed, cutOff time.Time
}

func (w *witness) watch(ctx context.Context) {
	conn := w.client.Conn
	for reconnects := conn.Stats().Reconnects; ctx.Err() == nil; _ = clock.Sleep(ctx, frozen/4) {
		now, was := time.Now(), reconnects
		w.mu.Lock()
		if w.began.IsZero() {
			w.began = now
		} else if now.Sub(w.looked) > frozen {
			w.thawed = now
		}
		if reconnects = conn.Stats().Reconnects; reconnects != was || !conn.IsConnected() {
			w.cutOff = now
		}
		w.looked = now
		w.mu.Unlock()
	}
}

// thawing reports whether the process has just been frozen, so that the requests which it now reads may be old.
func (w *witness) thawing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.began.IsZero() && time.Since(w.looked) > frozen || time.Since(w.thawed) < frozen/4
}

func (w *witness) steady(overHTTP bool) (steady store.Steady) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.looked) > frozen {
		return steady
	}
	all := min(time.Since(w.began), time.Since(w.thawed), time.Since(w.client.Store.LastTrouble()))
	if w.client.Conn.IsConnected() {
		steady.NATS = min(all, time.Since(w.cutOff))
	}
	if overHTTP {
		steady.HTTP = all
	}
	return steady
}
