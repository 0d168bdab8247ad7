package record

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/cairn/cairn/internal/graph"
)

// Position is where a run stands, as far as its records tell without the graph.
type Position struct {
	// State is nil if the input is no JSON object or the checkpoint is damaged.
	State  json.RawMessage
	Thread int
	// Done lists the nodes that have finished a visit, and Due those that run
	// next. Due is empty until the job has stored anything.
	Done, Due []string
	Effects   []Effect
	Questions []Question
	Failure   *Failure
}

// Inspect reads all it can. Its error names what was damaged.
func (r Records) Inspect(input []byte) (Position, error) {
	var p Position
	f, err := r.Frame("", input, nil)
	state := f.State
	if state == nil && err == nil {
		state, _ = graph.ParseState(input) // a bad input is the job's failure, not damage
	}
	if state != nil {
		p.State = state.JSON()
	}
	p.Thread = f.Cursor.Thread
	if p.Done, p.Due = r.progress(&f); r.Ends() != "" {
		p.Due = r.nextUndo()
	}

	var errFailure, errEffects, errQuestions error
	p.Failure, errFailure = r.Failure()
	p.Effects, errEffects = r.Effects()
	p.Questions, errQuestions = r.Questions()
	return p, errors.Join(err, errFailure, errEffects, errQuestions)
}

func (r Records) progress(f *Frame) (done, next []string) {
	latest, ever := r.Finished(f)
	for _, d := range f.Cursor.Due {
		if !latest[d.ID] || f.Cursor.Routing { // a node whose routing failed is where a replay goes on
			next, ever[d.ID] = append(next, d.Node()), d.Visit > 1
		}
	}
	for id, finished := range ever {
		if finished {
			done = append(done, id)
		}
	}
	slices.Sort(done)
	return done, next
}
