package record

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// The fields are filled by reflection, so that one which is added to Event and not to AppendEvent fails here.
func TestAppendEventAgreesWithTheEncoder(t *testing.T) {
	e := events.Event{Kind: events.Retry}
	for field, value := range reflect.ValueOf(&e).Elem().Fields() {
		switch {
		case value.Kind() == reflect.String:
			value.SetString(field.Name + ` "<é>"`)
		case value.CanInt():
			value.SetInt(int64(len(field.Name)))
		case field.Name == "At":
			e.At = time.Date(2026, 1, 2, 3, 4, 5, 600, time.FixedZone("", 3600))
		default:
			value.Set(reflect.ValueOf(json.RawMessage(`{"a": [1]}`)))
		}
		if got, want := AppendEvent(nil, e), jsonx.Must(e); string(got) != string(want) {
			t.Errorf("with %s: got %s, want %s", field.Name, got, want)
		}
	}
}

func TestEffectEncodingAgreesWithTheEncoder(t *testing.T) {
	var e Effect
	for field, value := range reflect.ValueOf(&e).Elem().Fields() {
		switch {
		case value.Kind() == reflect.String:
			value.SetString(field.Name + ` "<é>"`)
		case value.CanInt():
			value.SetInt(int64(len(field.Name)))
		}
		for _, sample := range []any{true, time.Date(2026, 1, 2, 3, 4, 5, 600, time.UTC), json.RawMessage(`{"a":[1]}`), &failure.Summary{Class: failure.Auth}, &Offer{ID: "o"}, &Resume{Losses: 1}} {
			if reflect.TypeOf(sample) == field.Type {
				value.Set(reflect.ValueOf(sample))
			}
		}
		if got, want := e.encode(), jsonx.Must(e); value.IsZero() || string(got) != string(want) {
			t.Errorf("with %s: got %s, want %s", field.Name, got, want)
		}
	}
}

func TestCursorEncodingAgreesWithTheEncoder(t *testing.T) {
	d := Due{ID: `a "<é>"`, Name: "b", Visit: 2, Error: &failure.Summary{Class: failure.Auth}, Choice: &Choice{To: []string{"c"}}}
	for field, value := range reflect.ValueOf(d).Fields() {
		if value.IsZero() {
			t.Fatalf("set %s in this test's due", field.Name)
		}
	}
	c := Cursor{Version: 1}
	for field, value := range reflect.ValueOf(&c).Elem().Fields() {
		for _, sample := range []any{
			len(field.Name), true, d.ID, []string{field.Name, d.ID}, []Due{d, {ID: field.Name}},
			map[string]int{field.Name: 1, d.ID: 0, "z": -1}, map[string]string{field.Name: d.ID}, map[string]VisitEnd{d.ID: {Handled: true}},
		} {
			if reflect.TypeOf(sample) == field.Type {
				value.Set(reflect.ValueOf(sample))
			}
		}
		if value.IsZero() {
			t.Fatalf("this test has no value for %s", field.Name)
		}
		if got, want := c.encode(), jsonx.Must(c); string(got) != string(want) {
			t.Errorf("with %s: got %s, want %s", field.Name, got, want)
		}
	}
}
