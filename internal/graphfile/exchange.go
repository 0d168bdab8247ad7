package graphfile

import (
	"context"
	"net/http"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/inflight"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

// exchange makes a request, with the dependency's token if it has one. A 401 proves that
// nothing happened, so even an at-most-once call may go out again with a new token.
func (k *call) exchange(ctx context.Context, s *Scope, r request, d delivery) (result graph.Result, err error) {
	source, authorized := k.tokens(), *s
	for renewed := false; ; renewed = true {
		if source != nil && !r.authorized {
			if authorized.token, err = source.Token(ctx); err != nil {
				return result, k.redact(err)
			}
		}
		ready, err := r.prepare(ctx, &authorized)
		if err != nil {
			return result, k.redact(err)
		}
		r.shown.keep(ctx, s)
		if result, err = k.deliver(ctx, s, ready, d); authorized.token == nil {
			return result, err
		}
		if c := failure.Classify(err); err == nil || c.Status != http.StatusUnauthorized || c.Class != failure.Auth {
			if err == nil || c.Status != 0 {
				authorized.token.Worked()
			}
			return result, err
		}
		if renewed || !source.Refused(authorized.token) {
			return result, err
		}
	}
}

func (k *call) deliver(ctx context.Context, s *Scope, ready prepared, d delivery) (graph.Result, error) {
	memory := &room{try: s.Try, once: d.once}
	d.room = func(bytes int) error { return memory.whileReading(ctx, bytes) }
	got, err := ready.send(ctx, d)
	if err != nil {
		return graph.Result{}, memory.blame(ctx, redacted(err, ready.secrets.Redact))
	}
	// A proxy's login page has the status 200 too.
	if media, _ := reply.ParseType(got.Header.Get("Content-Type")); d.asks && media == "text/html" && k.form == "" {
		return graph.Result{}, failure.New(failure.Invalid, "the answer is a web page, which proves nothing; if it is meant to be, add response: text to the call")
	}
	return k.keepWithin(ctx, memory, got, ready.secrets)
}

// keepWithin is apart from deliver so that its locals are not on the stack of a call that waits for its reply.
func (k *call) keepWithin(ctx context.Context, memory *room, got reply.Reply, secrets *vault.Exchange) (graph.Result, error) {
	limits := memory.try.Limits
	got, _ = got.Decompress(limits.StateBytes, func(bytes int) error { // keep gives the same error
		memory.afterReading(ctx, inflight.PerByte*bytes)
		return nil
	})
	weight := inflight.Weight(got.Body)
	k.lastWeight.Store(int64(weight))
	memory.afterReading(ctx, weight)
	return k.keep(got, secrets, limits)
}
