// Package typed is what the packages for Go graphs share: Go values to and from
// the JSON state (codec.go, overlay.go), field by field where the type allows (layout.go), a graph
// while it is being defined (definition.go), and the one way to make a node of it (node.go).
package typed

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Decode returns a private copy of the state.
func Decode[S any](state *graph.State) (S, error) {
	if l := layoutOf(reflect.TypeFor[S]()); l != nil {
		value := new(S)
		if v := reflect.ValueOf(value).Elem(); l.load(state, v) {
			l.detach(v)
			return *value, nil
		}
	}
	return DecodeValue[S]("the state", state.JSON())
}

// Check refuses a state that does not fit S.
func Check[S any](state *graph.State) error {
	if l := layoutOf(reflect.TypeFor[S]()); l != nil && l.load(state, reflect.ValueOf(new(S)).Elem()) {
		return nil
	}
	data := state.JSON()
	if err := jsonx.Decode(data, new(S)); err != nil {
		return &failure.Error{Class: failure.Invalid, Message: Misfit[S](data, err), Err: err}
	}
	return nil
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
	writes, err := edit(t.Graph, t.State, func(state *S) error {
		if len(t.Graph.Secret) > 0 {
			defer func() { // also after a panic
				if !returned {
					conceal(t, state)
				}
			}()
		}
		err := change(state)
		returned = err == nil
		return err
	})
	if err != nil && returned { // the node's work is done, and what it left cannot be stored
		return nil, t.Misread(err)
	}
	return writes, err
}

func conceal[S any](t *graph.Try, state *S) {
	if left, err := EncodeState(state); err == nil { // or the node's own error says more
		t.Conceal(left)
	}
}

// Rebuild returns a state as change leaves it, with the fields that S lacks.
func Rebuild[S any](state *graph.State, change func(*S) error) (json.RawMessage, error) {
	writes, err := edit(new(graph.Graph), state, change)
	if err == nil {
		state, err = state.Apply(writes)
	}
	if err != nil {
		return nil, err
	}
	return state.JSON(), nil
}

// edit encodes only the fields that change has touched, if it can.
func edit[S any](g *graph.Graph, stored *graph.State, change func(*S) error) ([]graph.Write, error) {
	l := layoutOf(reflect.TypeFor[S]())
	if l == nil {
		return editWhole(g, stored, change)
	}
	pair := new([2]S) // one allocation
	given, state := reflect.ValueOf(&pair[0]).Elem(), reflect.ValueOf(&pair[1]).Elem()
	if !l.load(stored, state) {
		return editWhole(g, stored, change)
	}
	shown, err := l.showOpaque(state)
	if err != nil {
		return editWhole(g, stored, change)
	}
	pair[0] = pair[1]
	l.detach(state)
	if err := change(&pair[1]); err != nil {
		return nil, err
	}
	var room [4]graph.Change
	changes, err := l.appendChanges(room[:0], given, state, shown)
	if err != nil {
		_, first := StateText(&pair[1]) // of several faults, the one that the encoder reports
		return nil, cmp.Or(first, err)
	}
	return writesFor[S](g, stored, changes)
}

// editWhole encodes a private copy of the state before and after change has worked on it.
// The stored text will not do for before: it may spell the same values otherwise, or hold fields that S lacks.
func editWhole[S any](g *graph.Graph, stored *graph.State, change func(*S) error) ([]graph.Write, error) {
	state, err := DecodeValue[S]("the state", stored.JSON())
	if err != nil {
		return nil, err
	}
	before, err := StateText(&state)
	if err != nil {
		return nil, err
	}
	if err := change(&state); err != nil {
		return nil, err
	}
	after, err := StateText(&state)
	if err != nil {
		return nil, err
	}
	return writesFor[S](g, stored, graph.AppendChanges(nil, before, after))
}
