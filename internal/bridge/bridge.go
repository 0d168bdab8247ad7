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
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/jsonx"
)

// Node is a *pipeline.Node of any state type.
type Node interface{ handle() Handle }

// Handle makes the type that embeds it a Node.
type Handle struct {
	graph   *engine.Graph
	node    *engine.Node
	mistake func(node, format string, args ...any)
}

// NewHandle returns the Handle of n, a node of g. mistake reports one to g's Check.
func NewHandle(g *engine.Graph, n *engine.Node, mistake func(node, format string, args ...any)) Handle {
	return Handle{g, n, mistake}
}

func (h Handle) handle() Handle { return h }

// NodeOf returns the engine's node, which may be changed until its graph is first used.
func NodeOf(n Node) *engine.Node { return n.handle().node }

// Mistake reports a mistake in n, for its graph's Check to return.
func Mistake(n Node, err error) { n.handle().mistake(NodeOf(n).Name, "%v", err) }

// Detach takes n out of its graph, for use inside another node. The graph still
// reports mistakes in n's options, and checks n's subgraph.
func Detach(n Node) *engine.Node {
	h := n.handle()
	h.graph.Nodes = slices.DeleteFunc(h.graph.Nodes, func(other *engine.Node) bool { return other == h.node })
	return h.node
}

// Decode returns a private copy of the state.
func Decode[S any](state *engine.State) (S, error) {
	return DecodeValue[S]("the state", state.JSON())
}

// DecodeValue decodes data. what names it in the error, which is safe for producers.
func DecodeValue[T any](what string, data json.RawMessage) (T, error) {
	var value T
	if err := jsonx.Decode(data, &value); err != nil {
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
	// The encoder mends strings, but not raw JSON, and a record that is not UTF-8 reads as damaged.
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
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
