package sim

import (
	"strings"
	"testing"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

func TestRepeatsFindsASecondAtMostOnceCall(t *testing.T) {
	mail := record.Effect{ID: "k", Name: "mail", Node: "send", Mode: graph.AtMostOnce}
	sent := Call{Effect: mail}
	for name, c := range map[string]struct {
		first Call
		want  int
	}{
		"after a success":    {sent, 1},
		"after a lost reply": {Call{Effect: mail, Err: failure.HTTP(503, nil, nil)}, 1},
		"after a refusal":    {Call{Effect: mail, Err: failure.HTTP(429, nil, nil)}, 0},
		"after another":      {Call{Effect: record.Effect{ID: "other", Mode: graph.AtMostOnce}}, 0},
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
