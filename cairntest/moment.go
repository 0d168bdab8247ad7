package cairntest

import (
	"fmt"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/typed"
)

// Moment is a point in a job's life, for [SignalAt] and [Cancel].
type Moment struct{ at sim.Moment }

// After is when the fake clock has moved on by d. After(0) is before the job starts.
func After(d time.Duration) Moment { return Moment{sim.Moment{After: d}} }

// AfterNode is when the first visit of a node has been stored: "charge", or "ship/label" in a subgraph.
func AfterNode(node string) Moment { return Moment{sim.Moment{Node: node}} }

// DuringCall is when the provider has had the first call of an effect in a node, and the job has yet to hear
// its answer. "ship[2]" names one item.
func DuringCall(node string) Moment { return Moment{sim.Moment{Call: node}} }

// Signal sends a signal as soon as the job waits for it, after any that stand before it among the options.
// An empty key means the job's id. A wait that gets none expires if it can. Otherwise the job stays waiting.
func Signal(name, key string, data any) Option {
	return SignalAt(Moment{sim.Moment{Awaited: true}}, name, key, data)
}

// SignalAt sends a signal at a moment, whether or not the job waits for it.
func SignalAt(moment Moment, name, key string, data any) Option {
	return Option{func(c *config) error {
		encoded, err := typed.Encode(fmt.Sprintf("the data of signal %q", name), &data)
		c.job.Cues = append(c.job.Cues, sim.Cue{At: moment.at, Signal: &graph.Signal{Name: name, Key: key, Data: encoded}})
		return err
	}}
}

// Cancel cancels the job at a moment, so that its undos run. A [Sweep] then disturbs those too.
func Cancel(moment Moment) Option {
	return Option{func(c *config) error {
		c.job.Cues = append(c.job.Cues, sim.Cue{At: moment.at})
		return nil
	}}
}
