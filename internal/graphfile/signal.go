package graphfile

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// signalWait compiles a wait. A bare name, or a list of them, waits under the job's id for ever.
func (c *Compiler) signalWait(n *yaml.Node, needs *needs) Action {
	signals, f := n, c.Fields(nil, "wait")
	if n.Kind == yaml.MappingNode {
		f = c.Fields(n, "wait", "signal", "key", "expires", "default")
		f.onlyWith(f.Get("expires") != nil, "expires", "default")
		signals = f.Need("signal")
	} else if _, err := sleepLength(n.Value, time.Time{}); err == nil && n.Kind == yaml.ScalarNode {
		c.Failf(n, "wait takes the name of a signal; to wait for a time, write sleep: %.60s", n.Value)
	}
	wait := graph.Wait{Optional: f.Get("default") != nil}
	for _, name := range c.List(signals) {
		wait.Signals = append(wait.Signals, c.Name(name))
	}
	if signals != nil && len(wait.Signals) == 0 {
		c.Failf(signals, "wait needs the name of a signal")
	}
	if key := f.Get("key"); key != nil && forgottenBraces.MatchString(key.Value) {
		c.Failf(key, "every job would wait under the key %.60q; write ${%.60[1]s} for its value", key.Value)
	}
	key, expires, fallback := c.Text(f.Get("key")), c.length(f.Get("expires"), "expires"), c.Value(f.Get("default"))
	canExpire := f.Get("expires") != nil
	return func(ctx context.Context, s *Scope) (_ json.RawMessage, err error) {
		wait := wait
		if wait.Key, err = key.render(ctx, s, keyPart); err != nil {
			return nil, err
		} else if wait.Key == "" && key != nil {
			return nil, failure.New(failure.Invalid, "the signal key is empty")
		}
		if wait.Expires, wait.Until, err = expires(ctx, s); err != nil {
			return nil, err
		} else if !wait.Until.IsZero() {
			wait.Expires = 0
		} else if canExpire { // 0s takes only a signal that is there
			wait.Expires = max(wait.Expires, time.Nanosecond)
		}
		wait.Secret = needs.secret
		signal, err := s.Try.Receive(wait)
		if err != nil {
			return nil, err
		} else if signal.Name != "" {
			return jsonx.Must(received{&signal.Name, signal.Data}), nil
		}
		value, err := fallback.Render(ctx, s)
		return asSignal(value), err
	}
}

// received is a wait's $result.
type received struct {
	Signal *string         `json:"signal"`
	Data   json.RawMessage `json:"data"`
}

// asSignal gives a default the form of a wait's result, unless it has that: an object with signal, data or both.
func asSignal(value json.RawMessage) json.RawMessage {
	if members := gjson.ParseBytes(value).Map(); members["signal"].Exists() || len(members) == 1 && members["data"].Exists() {
		return value
	}
	return jsonx.Must(received{Data: value})
}
