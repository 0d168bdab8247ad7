package store

import (
	"testing"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
)

func TestAJobIsSkippedOnlyForOneThatDoesItsWork(t *testing.T) {
	later := &Job{}
	later.Enqueued = time.Unix(1000, 0)
	ended := func(status jobs.Status, after time.Duration) *Job {
		return &Job{Status: status, Final: &jobs.Record{Status: status, EndedAt: later.Enqueued.Add(after)}}
	}
	undoing := func(kind events.Kind) *Job {
		return &Job{Status: jobs.Running, Records: record.Records{record.KeyEnding: record.End(kind, "", later.Enqueued).Put[0].Value}}
	}
	for name, c := range map[string]struct {
		other *Job
		want  bool
	}{
		"running":                      {&Job{Status: jobs.Running}, true},
		"succeeded since":              {ended(jobs.Succeeded, time.Millisecond), true},
		"succeeded before":             {ended(jobs.Succeeded, -time.Millisecond), false},
		"cancelled, and still running": {&Job{Status: jobs.Cancelled}, false},
		"cancelled, and closed since":  {ended(jobs.Cancelled, time.Millisecond), false},
		"cancelled, and being undone":  {undoing(events.Cancelled), false},
		"discarded, and not closed":    {&Job{Status: jobs.Discarded}, false},
		"discarded, and closed since":  {ended(jobs.Discarded, time.Millisecond), false},
		"discarded, and being undone":  {undoing(events.Discarded), false},
		"undone since":                 {ended(jobs.Undone, time.Millisecond), false},
		"dead, and blocking":           {&Job{Status: jobs.Dead, Admission: &graph.Admission{Line: "a"}}, true},
		"dead, and leaving its line":   {&Job{Status: jobs.Dead, Admission: &graph.Admission{Line: "a", Rules: graph.Rules{Continues: true}}}, false},
	} {
		if got := c.other.StandsFor(later); got != c.want {
			t.Errorf("%s: it stands for a later job: %v; want %v", name, got, c.want)
		}
	}
}
