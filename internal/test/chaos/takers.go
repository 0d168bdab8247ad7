//go:build unix

package main

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/takers"
)

const (
	taskName = "call"
	// One take in dieEvery is never finished, as if its taker had died after its call.
	dieEvery = 50
)

// byTasks reports whether takers make a job's effects. A taker that is slower than the lease can outlast its job's turn in a line, so those have none.
func (o *order) byTasks() bool { return o.Job%5 < 2 && o.Key == "" }

func (r role) effect(ctx context.Context, o *order, name string, c call, options ...idempotency.Option) (err error) {
	if o.byTasks() {
		c.Worker = "taker"
		_, err = idempotency.Task[bool](ctx, name, taskName, c, options...)
		return err
	}
	_, err = idempotency.Do(ctx, name, func(ctx context.Context, key string) (bool, error) {
		c.Key = key
		return true, r.send(ctx, c)
	}, options...)
	return err
}

// take plays a taker over NATS, so that its requests go to the workers that the faults strike.
func (r *run) take(ctx context.Context, provider string) {
	for ctx.Err() == nil {
		var got takers.Items
		asked := time.Now()
		if !r.ask(ctx, "take", takers.TakeRequest{Name: taskName, Max: new(32), Wait: new("200ms")}, &got) {
			_ = clock.Sleep(ctx, 20*time.Millisecond)
		}
		for _, item := range got.Items {
			go r.perform(ctx, provider, item, time.Since(asked) > r.lease/2)
		}
	}
}

func (r *run) perform(ctx context.Context, provider string, item takers.Item, late bool) {
	var beaten takers.Beaten
	for late && !r.ask(ctx, "beat", takers.BeatRequest{Token: item.Token}, &beaten) {
		if clock.Sleep(ctx, 50*time.Millisecond) != nil {
			return
		}
	}
	if beaten.Stop { // it may be another's already
		r.ask(ctx, "finish", takers.FinishRequest{Token: item.Token, Error: &takers.Error{Class: "transient", Outcome: "did_not_happen"}}, new(struct{}))
		return
	}
	c := call{Key: item.Key}
	if json.Unmarshal(item.Input, &c) != nil || (role{Provider: provider}).send(ctx, c) != nil {
		return
	} else if r.taken.Add(1); rand.N(dieEvery) == 0 {
		return
	}
	for !r.ask(ctx, "finish", takers.FinishRequest{Token: item.Token, Result: json.RawMessage("true")}, new(struct{})) && clock.Sleep(ctx, 50*time.Millisecond) == nil {
		r.ask(ctx, "beat", takers.BeatRequest{Token: item.Token}, new(struct{}))
	}
}

// ask reports false if it is worth asking again.
func (r *run) ask(ctx context.Context, verb string, request, reply any) bool {
	limit := r.lease * 3 / 4
	if verb == "take" { // the tasks of one that is given up count as lost
		limit = 5 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	m, err := r.operator.Conn.RequestWithContext(ctx, r.operator.Namespace.TaskAPI(verb), jsonx.Must(request))
	return err == nil && m.Header.Get("Nats-Service-Error-Code") != "503" && json.Unmarshal(m.Data, reply) == nil
}
