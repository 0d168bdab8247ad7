// Package typed is what the packages for Go graphs share: Go values to and from
// the JSON state (codec.go, overlay.go), a graph while it is being defined (definition.go), and
// the one way to make a node of it (node.go).
package typed

import (
	"encoding/json"
	"errors"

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
func Encode[T any](what string, value *T) (json.RawMessage, error) { return raw(text(what, value)) }

func text(what string, value any) (string, error) {
	encoded, err := jsonx.TextWhole(value)
	if notText, ok := errors.AsType[*jsonx.NotTextError](err); ok {
		return "", failure.New(failure.Invalid, what+" cannot be stored: "+notText.Error())
	} else if err != nil {
		return "", &failure.Error{Class: failure.Invalid, Message: what + " cannot be encoded as JSON", Err: err}
	}
	return encoded, nil
}

func raw(encoded string, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.RawMessage(encoded), nil
}

// EncodeState is Encode for a state, where a nil map is an empty object.
func EncodeState[S any](state *S) (json.RawMessage, error) { return raw(StateText(state)) }

// StateText is EncodeState as a string, for a graph's Diff.
func StateText[S any](state *S) (string, error) {
	encoded, err := text("the state", state)
	switch {
	case err != nil || encoded[0] == '{':
		return encoded, err
	case encoded[0] == 'n':
		return "{}", nil
	}
	return "", failure.New(failure.Invalid, "the state is encoded as "+jsonx.Kind([]byte(encoded))+", not a JSON object")
}

// Edit lets change work on a private copy of the try's state, and returns the difference.
func Edit[S any](t *graph.Try, change func(*S) error) ([]graph.Write, error) {
	returned := false
	before, after, err := changed(t.State, func(state *S) error {
		err := change(state)
		returned = err == nil
		return err
	})
	if err != nil && returned { // the node's work is done, and what it left cannot be stored
		return nil, t.Misread(err)
	} else if err != nil {
		return nil, err
	}
	writes, err := keepUnknown[S](t.State, t.Graph.Diff(before, after), before, after)
	if err != nil {
		return nil, t.Misread(err)
	}
	return writes, nil
}

// Rebuild returns a state as change leaves it, with the fields that S lacks.
func Rebuild[S any](state *graph.State, change func(*S) error) (json.RawMessage, error) {
	before, after, err := changed(state, change)
	if err != nil {
		return nil, err
	}
	writes, err := keepUnknown[S](state, new(graph.Graph).Diff(before, after), before, after)
	if err == nil {
		state, err = state.Apply(writes)
	}
	if err != nil {
		return nil, err
	}
	return state.JSON(), nil
}

// changed encodes a private copy of the state before and after change has worked on it.
// The stored text will not do for before: it may spell the same values otherwise, or hold fields that S lacks.
func changed[S any](stored *graph.State, change func(*S) error) (before, after string, _ error) {
	state, err := Decode[S](stored)
	if err != nil {
		return "", "", err
	}
	if before, err = StateText(&state); err != nil {
		return "", "", err
	}
	if err := change(&state); err != nil {
		return "", "", err
	}
	after, err = StateText(&state)
	return before, after, err
}
