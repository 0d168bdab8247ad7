package graphfile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Call makes a request or asks a question, and returns what came back as JSON.
// name goes into the key of its effect or question, so it must be the same on
// every try and differ between the calls of one node. Its error is redacted.
type Call func(ctx context.Context, s *Scope, name string) (json.RawMessage, error)

// request is a compiled http or nats request.
type request struct {
	// prepare fills in the templates, and returns the function that sends it.
	prepare func(context.Context, *Scope) (sender, error)
	// meaning renders the parts that say what it asks for. Other headers may change between repeats, as a token does.
	meaning []renderer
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

// sender makes one call and returns the reply's body.
type sender func(context.Context, delivery) ([]byte, error)

// delivery is what an effect asks of a call.
type delivery struct {
	key  string // the Idempotency-Key, if there is one
	once bool   // it must never arrive twice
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
	request, reconcile request
	quotesKey          bool // request reads $key, so it is rendered again once that is known
	businessKey        *Text
	redact             func(error) error
}

// call compiles a request and its effect. compile also serves for reconcile.
func (c *Compiler) call(spec, effect *yaml.Node, compile func(*Compiler, *yaml.Node) request) Call {
	k := &call{redact: c.Redact}
	keyed := c.With("$key").Outgoing()
	mode, f := effect, c.Fields(nil, "effect")
	if effect != nil && effect.Kind == yaml.MappingNode {
		f = c.Fields(effect, "effect", "mode", "key", "key_ttl", "retention", "reconcile")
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
	return k.do
}

func (c *Compiler) keyTTL(n *yaml.Node) time.Duration {
	if n != nil && n.Value == "forever" {
		return graph.Forever
	}
	return c.Duration(n)
}

func (k *call) do(ctx context.Context, s *Scope, name string) (json.RawMessage, error) {
	if k.Mode == "" && !s.Try.Acted {
		return k.exchange(ctx, s, k.request, delivery{})
	}
	e := k.Effect
	// With no mode, a deploy has made the node repeatable since its call, whose record still decides.
	e.Name, e.Mode = name, cmp.Or(e.Mode, graph.AtMostOnce)
	var err error
	if e.BusinessKey, err = k.businessKey.render(ctx, s, keyPart); err != nil {
		return nil, err
	}
	// A template that fails must do so before the ledger notes a call, or the
	// failure would be taken for the provider's answer.
	sample := withKey(s, "key")
	send, err := k.request.prepare(ctx, sample)
	if err == nil {
		e.Request, err = k.request.digest(ctx, sample)
	}
	if err != nil {
		return nil, k.redact(err)
	}
	if k.reconcile.prepare != nil {
		e.Reconcile = func(ctx context.Context, key string) (json.RawMessage, bool, error) {
			result, err := k.exchange(ctx, withKey(s, key), k.reconcile, delivery{})
			if err != nil && failure.Classify(err).Status == http.StatusNotFound {
				return nil, false, nil
			}
			return result, err == nil, err
		}
	}
	return s.Try.Effect(ctx, e, func(ctx context.Context, key string, mode graph.Mode) (json.RawMessage, error) {
		d := delivery{key: key, once: mode != graph.Keyed}
		if mode == graph.AtMostOnce {
			d.key = ""
		}
		if k.quotesKey {
			return k.exchange(ctx, withKey(s, key), k.request, d)
		}
		return k.deliver(ctx, s, send, d)
	})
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

func (k *call) exchange(ctx context.Context, s *Scope, r request, d delivery) (json.RawMessage, error) {
	send, err := r.prepare(ctx, s)
	if err != nil {
		return nil, k.redact(err)
	}
	return k.deliver(ctx, s, send, d)
}

// deliver sends a request, and turns the reply into $result.
func (k *call) deliver(ctx context.Context, s *Scope, send sender, d delivery) (json.RawMessage, error) {
	body, err := send(ctx, d)
	if err != nil {
		return nil, k.redact(err)
	}
	if len(body) == 0 {
		return json.RawMessage("null"), nil
	}
	result, err := jsonx.Compact(bytes.TrimPrefix(body, []byte("\ufeff")))
	if err != nil {
		return jsonx.Must(string(body)), nil
	}
	if err := jsonx.CheckNesting(result, s.Try.Limits.Nesting); err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: "the reply is " + err.Error(), Outcome: failure.MayHaveHappened}
	}
	return result, nil
}
