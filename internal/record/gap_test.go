package record

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

func TestAHiddenReplyKeepsItsStatusAndNeedsStandInsForTheRest(t *testing.T) {
	login := Effect{
		ID: "1", Name: "call", Node: "login", Path: "/0:login#1", Mode: graph.AtMostOnce, State: EffectDone, Secret: true,
		Result: []byte(`{"token":"abc"}`), Reply: []byte(`{"status":201,"form":"json","headers":{"session":"xyz"}}`),
	}
	r, input := Records{}, []byte("{}")
	r.Apply(Batch{Put: []Record{login.Record()}})
	var e Export
	e.Input, e.Checkpoint, e.Gaps = r.Masked(input, r.Mask([]string{"token"}, input))
	if text := string(jsonx.Must(e)); strings.Contains(text, "abc") || strings.Contains(text, "xyz") {
		t.Errorf("a secret is in %s", text)
	}
	_, err := e.Filled(nil, &graph.Graph{})
	if missing, _ := errors.AsType[GapsError](err); !slices.Equal(missing, GapsError{"login/call:headers", "login/call:result"}) {
		t.Errorf("got %v", err)
	}
	e, err = e.Filled(map[string]json.RawMessage{"login/call:result": []byte("1"), "login/call:headers": []byte(`{"a":"b"}`)}, &graph.Graph{})
	if got, _, _ := e.records().Effect("1"); err != nil || string(got.Result) != "1" || string(got.Reply) != `{"form":"json","headers":{"a":"b"},"status":201}` {
		t.Errorf("got %s and %s, %v", got.Result, got.Reply, err)
	}
}
