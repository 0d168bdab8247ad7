package engine_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/engine"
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
		if got, want := engine.AppendEvent(nil, e), jsonx.Must(e); string(got) != string(want) {
			t.Errorf("with %s: got %s, want %s", field.Name, got, want)
		}
	}
}
