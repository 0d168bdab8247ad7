// Package bridge joins Go types to the untyped engine. It also lets Cairn's
// other packages put an engine-level node in a typed graph, with no public
// signature that names the engine:
//
//	n := g.Node(name, nil, options...)
//	bridge.NodeOf(n).Run = func(ctx context.Context, t *engine.Try) ([]engine.Write, error) {
//		return bridge.Edit(t, func(s *S) error { ... })
//	}
package bridge

import (
	"encoding/json"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
)

// Node is a *pipeline.Node of any state type.
type Node interface{ engineNode() *engine.Node }

// Handle makes the type that embeds it a Node.
type Handle struct{ node *engine.Node }

// NewHandle returns the Handle of n.
func NewHandle(n *engine.Node) Handle { return Handle{n} }

func (h Handle) engineNode() *engine.Node { return h.node }

// NodeOf returns the engine's node, which may be changed until its graph is first used.
func NodeOf(n Node) *engine.Node { return n.engineNode() }

// Decode returns a private copy of the state.
func Decode[S any](state *engine.State) (S, error) {
	return DecodeValue[S]("the state", state.JSON())
}

// DecodeValue decodes data. what names it in the error, which is safe for producers.
func DecodeValue[T any](what string, data json.RawMessage) (T, error) {
	var value T
	if err := jsonx.Unmarshal(data, &value); err != nil {
		return value, &failure.Error{Class: failure.Invalid, Message: what + " does not fit its Go type: " + Misfit[T](data, err), Err: err}
	}
	return value, nil
}

// Encode encodes what value points to, so that methods on pointers are found.
// what names it in the error.
func Encode[T any](what string, value *T) (json.RawMessage, error) {
	data, err := jsonx.Marshal(value)
	if err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: what + " cannot be encoded as JSON", Err: err}
	}
	return data, nil
}

// EncodeState is Encode for a state, where a nil map is an empty object.
func EncodeState[S any](state *S) (json.RawMessage, error) {
	data, err := Encode("the state", state)
	switch {
	case err != nil || data[0] == '{':
		return data, err
	case data[0] == 'n':
		return json.RawMessage("{}"), nil
	}
	return nil, failure.New(failure.Invalid, "the state is encoded as "+jsonx.Kind(data)+", not a JSON object")
}

// Edit lets change work on a private copy of the try's state, and returns the difference.
func Edit[S any](t *engine.Try, change func(*S) error) ([]engine.Write, error) {
	state, err := Decode[S](t.State)
	if err != nil {
		return nil, err
	}
	// Not the stored text: that may spell the same values otherwise, or hold fields that S lacks.
	before, err := EncodeState(&state)
	if err != nil {
		return nil, err
	}
	if err := change(&state); err != nil {
		return nil, err
	}
	after, err := EncodeState(&state)
	if err != nil {
		return nil, err
	}
	return t.Graph.Diff(before, after), nil
}
