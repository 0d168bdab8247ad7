package record

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
)

func TestAGatheredBatchDoesWhatItsPartsWouldInTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	key := func() string { return fmt.Sprint(random.IntN(4)) }
	for round := range 2000 {
		inTurn, atOnce := Records{"0": []byte("old")}, Records{"0": []byte("old")}
		var gathered Batch
		for part := range random.IntN(5) {
			var b Batch
			for range random.IntN(3) {
				b.put(key(), fmt.Append(nil, part))
			}
			for range random.IntN(3) {
				b.Delete = append(b.Delete, key())
			}
			inTurn.Apply(b)
			gathered.Add(b)
		}
		if atOnce.Apply(gathered); !reflect.DeepEqual(atOnce, inTurn) {
			t.Fatalf("round %d gives %q; want %q", round, atOnce, inTurn)
		}
	}
}

func TestOnlyAResultThatAnOperatorGaveCanBeCorrected(t *testing.T) {
	open := Effect{ID: "1", Name: "charge", Node: "pay", State: EffectStarted}
	done := open.Resolved(true, json.RawMessage(`"ch_1"`))
	namesake := done // of another visit to the node
	namesake.ID = "2"
	resolve := func(r Records) { r.Apply(r.Resolve(open, true, nil, "operator", time.Now()).Batch) }
	store := func(e Effect, history ...events.Event) func(Records) {
		return func(r Records) {
			b := Batch{Put: []Record{e.Record()}}
			r.Note(&b, history...)
			r.Apply(b)
		}
	}
	for name, c := range map[string]struct {
		steps []func(Records)
		want  []string
	}{
		"the provider's result": {[]func(Records){store(done)}, nil},
		"an operator's":         {[]func(Records){resolve}, []string{"1"}},
		"one that the history has forgotten": {[]func(Records){
			resolve, store(namesake, slices.Repeat([]events.Event{{Kind: events.Retry}}, historySize)...),
		}, []string{"1"}},
		"the provider's, under the same name as an operator's": {[]func(Records){resolve, store(namesake)}, []string{"1"}},
		"an operator's, as release 1 stored it": {[]func(Records){
			store(done, events.Event{Kind: events.Resolved, Node: "pay", Message: `effect "charge" happened`}),
		}, []string{"1"}},
		"the provider's, after an operator said that nothing happened": {[]func(Records){
			store(done, events.Event{Kind: events.Resolved, Node: "pay", Message: `effect "charge" did not happen`}),
		}, nil},
	} {
		records := Records{}
		for _, step := range c.steps {
			step(records)
		}
		var ids []string
		for _, e := range records.Correctable() {
			ids = append(ids, e.ID)
		}
		if !slices.Equal(ids, c.want) {
			t.Errorf("%s: effects %q can be corrected; want %q", name, ids, c.want)
		}
	}
}

func TestADeadLetterStatesItsOwnFormat(t *testing.T) {
	for format := Format(1); format <= Newest; format++ {
		stored := DeadLetter{Format: format, ID: "job", Failure: failure.Summary{Class: failure.Auth, Detail: "raw error"}}.Encode()
		if d, err := ParseDeadLetter(stored); err != nil || d.Format != format || d.ID != "job" || strings.Contains(stored, "raw error") {
			t.Errorf("%s opens as %+v, %v", stored, d, err)
		}
	}
	for stored, want := range map[string]string{
		fmt.Sprintf(`{"format": %d, "id": ["of another shape"]}`, Newest+1): "upgrade",
		`{"id": "job"}`: "not a dead letter",
		"":              "not a dead letter",
	} {
		if _, err := ParseDeadLetter(stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v; want %q", stored, err, want)
		}
	}
}
