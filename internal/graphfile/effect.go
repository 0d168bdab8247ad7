package graphfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/oauth"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

// Call makes a request or asks a question, and returns what came back as JSON.
// name goes into the key of its effect or question, so it must be the same on
// every try and differ between the calls of one node. Its error is redacted.
type Call func(ctx context.Context, s *Scope, name string) (json.RawMessage, error)

// request is a compiled http or nats request.
type request struct {
	prepare func(context.Context, *Scope) (prepared, error)
	// meaning renders the parts that say what it asks for. Other headers may change between repeats, as a token does.
	meaning  []renderer
	shown    shown
	statuses reply.Statuses
	form     reply.Form
	// authorized means that it has an Authorization header of its own, and unanswered that it awaits no reply.
	authorized, unanswered bool
}

type renderer func(context.Context, *Scope) ([]byte, error)

// digest tells whether a repeat asks for the same as the first call. Values of env count by their names:
// they may be secrets, and a provider that moves or a token that is renewed changes no request.
func (r request) digest(ctx context.Context, s *Scope) (string, error) {
	masked, sum := *s, sha256.New()
	masked.hidesEnv = true
	for _, render := range r.meaning {
		part, err := render(ctx, &masked)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil)[:8]), nil
}

// prepared is a request whose templates are filled in.
type prepared struct {
	secrets *vault.Exchange
	// send makes one call, and returns a reply whose status is no failure.
	send func(context.Context, delivery) (reply.Reply, error)
}

// delivery is what an effect asks of a call.
type delivery struct {
	key      string // the effect's, if there is one
	sendsKey bool   // as Idempotency-Key
	once     bool   // it must never arrive twice
	asks     bool   // it is a reconcile
	room     reply.Room
}

const (
	keyHeader  = "Idempotency-Key"
	repeatable = "repeatable"
	effectHint = "effect: keyed (the provider honours Idempotency-Key), at_most_once (never sent twice) or repeatable (a repeat is harmless)"
)

var forgottenBraces = regexp.MustCompile(`^[.$][A-Za-z_][\w.]*$`)

// call is a request under its effect. With no Mode it is repeatable.
type call struct {
	graph.Effect
	reading
	request, reconcile request
	quotesKey          bool // request reads $key, so it is rendered again once that is known
	repeatable         bool // it says so, and so may change something
	businessKey        *Text
	offer              func(context.Context, *Scope) (*graph.Offer, error) // in place of request, for a task
	redact             func(error) error
	tokens             func() *oauth.Source // or nil; known once all files are loaded
	// lastWeight is that of its latest reply. The next call waits for as much before it leaves, which costs the provider nothing.
	lastWeight atomic.Int64
}

// call compiles a request and its effect. compile also serves for reconcile.
func (c *Compiler) call(spec, effect *yaml.Node, needs *needs, compile func(*Compiler, *yaml.Node) request) *call {
	k := &call{redact: c.Redact, tokens: func() *oauth.Source { return c.tokens[c.using] }}
	keyed := c.With("$key").Outgoing()
	mode, f := effect, c.Fields(nil, "effect")
	if effect != nil && effect.Kind == yaml.MappingNode {
		f = c.Fields(effect, "effect", "mode", "key", "key_ttl", "retention", "reconcile", "unknown")
		if mode = f.Get("mode"); f.Get("reconcile") == nil {
			f.Need("mode")
		}
	}
	name := c.Choice(mode, "an effect mode", string(graph.Keyed), string(graph.AtMostOnce), repeatable, string(graph.Reconcile))
	if name != repeatable {
		k.Mode = graph.Mode(name)
	}
	f.onlyWith(name != repeatable, "the modes keyed and at_most_once", "key", "reconcile")
	f.onlyWith(k.Mode == graph.Keyed, "mode: keyed", "key_ttl")
	f.onlyWith(k.Mode == graph.AtMostOnce && f.Get("reconcile") == nil, "mode: at_most_once", "unknown")
	k.SkipUnknown, k.repeatable = c.Choice(f.Get("unknown"), "something to do about an unknown outcome", "skip", "hold") == "skip", name == repeatable
	f.onlyWith(f.Get("key") != nil, "key", "retention")
	k.KeyTTL, k.Retention, k.businessKey = c.keyTTL(f.Get("key_ttl")), c.Duration(f.Get("retention")), c.Text(f.Get("key"))
	if key := f.Get("key"); key != nil && forgottenBraces.MatchString(key.Value) {
		c.Failf(key, "every job would share the key %.60q; write ${%.60[1]s} for its value", key.Value)
	}

	if lookup := f.Get("reconcile"); lookup != nil {
		if k.reconcile = compile(keyed, lookup); k.Mode != graph.Keyed {
			k.Mode = graph.Reconcile
		}
	} else if k.Mode == graph.Reconcile {
		c.Failf(effect, "this mode needs the request that asks the provider, as in effect: {reconcile: {url: …}}")
	}
	if k.Mode == "" {
		keyed = c.Outgoing()
	}
	before := c.keyReads
	k.request = compile(keyed, spec)
	k.quotesKey = c.keyReads > before
	k.reading = reading{needs, k.request.form, []reply.Statuses{k.request.statuses, k.reconcile.statuses}}
	k.ConflictStated = k.request.statuses.Stated(http.StatusConflict) != ""
	if k.Mode != "" && k.request.statuses.Accepts(http.StatusPaymentRequired) {
		c.warnf(spec, "with 402 as ok, a declined payment is on record as done; give it a class, and take it in on_error")
	}
	for _, status := range []string{"404", "4xx"} {
		if k.reconcile.statuses[status] != "" {
			c.Failf(f.Get("reconcile"), "a 404 says that the call did not happen, so statuses cannot have %s here", status)
		}
	}
	if lookup := f.Get("reconcile"); k.reconcile.unanswered {
		c.Failf(lookup, "reconcile needs a reply")
	} else if k.reconcile.form != "" && k.reconcile.form != k.form {
		c.Failf(lookup, "its result stands in for the call's, and is read in the same way; put response: in the call")
	}
	return k
}

func (c *Compiler) keyTTL(n *yaml.Node) time.Duration {
	if n != nil && n.Value == "forever" {
		return graph.Forever
	}
	return c.Duration(n)
}

func (k *call) asCall(ctx context.Context, s *Scope, name string) (json.RawMessage, error) {
	a, err := k.do(ctx, s, name)
	return a.result, err
}

func (k *call) do(ctx context.Context, s *Scope, name string) (answer, error) {
	kept, err := k.act(ctx, s, name)
	if err != nil {
		return answer{}, err
	}
	a, err := k.read(kept, s.Try.Limits)
	if err != nil {
		return a, s.Try.Misread(k.redact(err))
	}
	return a, nil
}

func (k *call) act(ctx context.Context, s *Scope, name string) (none graph.Result, err error) {
	if _, err := s.Try.Reserve(ctx, int(k.lastWeight.Load())); err != nil {
		return none, err
	}
	e := k.Effect
	if k.repeatable && (s.Try.Undoable || k.offer != nil) { // an undo must know whether it happened, and an offer needs a record
		e.Mode, e.KeyTTL, e.Repeatable = graph.Keyed, graph.Forever, !s.Try.Undoable
	} else if k.Mode == "" && !s.Try.Acted {
		return k.exchange(ctx, s, k.request, delivery{})
	}
	// With no mode, a deploy has made the node repeatable since its call, whose record still decides.
	e.Name, e.Mode, e.Secret, e.Unread = name, cmp.Or(e.Mode, graph.AtMostOnce), k.secret, !k.result && !k.response
	if e.BusinessKey, err = k.businessKey.render(ctx, s, keyPart); err != nil {
		return none, err
	}
	if k.reconcile.prepare != nil {
		e.Reconcile = func(ctx context.Context, key string) (graph.Result, bool, error) {
			return k.ask(ctx, withKey(s, key), key)
		}
	}
	if k.offer != nil {
		if e.Offer, err = k.offer(ctx, s); err != nil {
			return none, k.redact(err)
		}
		return s.Try.Effect(ctx, e, nil)
	}
	// A template that fails must do so before the ledger notes a call, or the
	// failure would be taken for the provider's answer.
	sample := withKey(s, "key")
	ready, err := k.request.prepare(ctx, sample)
	if err == nil {
		e.Request, err = k.request.digest(ctx, sample)
	}
	if err != nil {
		return none, k.redact(err)
	}
	return s.Try.Effect(ctx, e, func(ctx context.Context, key string, mode graph.Mode) (graph.Result, error) {
		d := delivery{key: key, sendsKey: mode != graph.AtMostOnce, once: mode != graph.Keyed}
		if k.quotesKey || k.tokens() != nil {
			return k.exchange(ctx, withKey(s, key), k.request, d)
		}
		k.request.shown.keep(ctx, s)
		return k.deliver(ctx, s, ready, d)
	})
}

// ask finds out whether a call happened. A reply that the node could not use proves nothing.
func (k *call) ask(ctx context.Context, s *Scope, key string) (result graph.Result, happened bool, err error) {
	result, err = k.exchange(context.WithValue(ctx, reconcileKey{}, true), s, k.reconcile, delivery{key: key, asks: true})
	if err == nil {
		_, err = k.read(result, s.Try.Limits)
	} else if failure.Classify(err).Status == http.StatusNotFound {
		return result, false, nil
	}
	return result, err == nil, err
}

func withKey(s *Scope, key string) *Scope {
	return &Scope{Try: s.Try, view: s.view, bound: &binding{name: "$key", value: key, outer: s.bound}}
}

// keyPart refuses an empty value, which would make all such jobs share one effect.
func keyPart(i int, value any) (string, error) {
	if value == "" {
		return "", errEmpty
	}
	return scalar(i, value)
}
