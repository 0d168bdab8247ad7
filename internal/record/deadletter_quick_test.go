package record

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
)

func storedDeadLetters() []string {
	at := time.Date(2030, 1, 31, 9, 0, 0, 123456789, time.UTC)
	return []string{
		DeadLetter{}.Encode(),
		DeadLetter{
			ID: "é\"\\", Graph: `"order"`, Queue: "default", Generation: 12, Thread: 3, Labels: map[string]string{"a": "<1>", "b": ""},
			Failure: failure.Summary{Class: failure.Auth, Node: "each[0]/charge", Index: new(0), Attempts: 2, Status: 401, Uncertain: true, Message: "no\n\u2028"},
			Cause:   "0a1b", Enqueued: at.In(time.FixedZone("", 3600)), Died: at, Doubted: true, Secret: []string{"card", "pin"}, InputLeftOut: true,
		}.Encode(),
		`{"format":1,"id":"a","graph":"order","queue":"default","generation":0,"thread":0,"failure":{"class":"auth","node":"charge","attempts":1,` +
			`"message":"refused"},"cause":"0a1b","enqueued_at":"2030-01-31T09:00:00Z","died_at":"2030-01-31T09:00:01.5Z","input_left_out":true}`,
	}
}

func TestWhatIsStoredAsADeadLetterIsReadQuickly(t *testing.T) {
	for _, stored := range storedDeadLetters() {
		if _, ok := quickDeadLetter(stored); !ok {
			t.Errorf("%s is left to encoding/json", stored)
		}
	}
	plain := storedDeadLetters()[2]
	if n := testing.AllocsPerRun(10, func() { _, _ = ParseDeadLetter(plain) }); n > 2 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzQuickDeadLetter(f *testing.F) {
	for _, stored := range storedDeadLetters() {
		f.Add(stored)
		f.Add(stored[:len(stored)/2])
	}
	f.Fuzz(func(t *testing.T, stored string) {
		got, ok := quickDeadLetter(stored)
		var want DeadLetter
		if err := json.Unmarshal([]byte(stored), &want); ok && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("%s gave %+v; encoding/json gives %+v, %v", stored, got, want, err)
		}
	})
}
