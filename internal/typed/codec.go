// Package typed is what the packages for Go graphs share: Go values to and from
// the JSON state (codec.go), a graph while it is being defined (definition.go), and
// the one way to make a node of it (node.go).
package typed

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Decode returns a private copy of the state.
func Decode[S any](state *graph.State) (S, error) {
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
func Edit[S any](t *graph.Try, change func(*S) error) ([]graph.Write, error) {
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
