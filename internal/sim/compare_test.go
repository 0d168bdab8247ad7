package sim

import (
	"strings"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
)

func TestRepeatsFindsASecondAtMostOnceCall(t *testing.T) {
	mail := engine.Entry{ID: "k", Name: "mail", Node: "send", Mode: engine.AtMostOnce}
	sent := Call{Entry: mail}
	for name, c := range map[string]struct {
		first Call
		want  int
	}{
		"after a success":    {sent, 1},
		"after a lost reply": {Call{Entry: mail, Err: failure.HTTP(503, nil, nil)}, 1},
		"after a refusal":    {Call{Entry: mail, Err: failure.HTTP(429, nil, nil)}, 0},
		"after another":      {Call{Entry: engine.Entry{ID: "other", Mode: engine.AtMostOnce}}, 0},
	} {
		if got := repeats([]Call{c.first, sent}); len(got) != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestLongValuesAreShownWhereTheyDiffer(t *testing.T) {
	padding := strings.Repeat("é", 500)
	got := changed("it", []byte(`"`+padding+"left"+padding+`"`), []byte(`"`+padding+"right"+padding+`"`))
	if len(got) != 1 || len(got[0]) > 400 || !strings.Contains(got[0], "éleft") || !strings.Contains(got[0], "éright") {
		t.Errorf("got %q", got)
	}
	if got := changed("it", []byte(`{"a":1,"b":2}`), []byte(`{"b":2,"a":1}`)); got != nil {
		t.Errorf("the order of keys is no difference: %q", got)
	}
}
