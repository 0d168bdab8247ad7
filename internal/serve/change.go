package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/jsonx"
)

// selected is a selection in a request's body.
type selected struct{ deadletter.Selection }

// UnmarshalJSON refuses an empty selector. It is most often an unset variable, and would select more than was meant.
func (s *selected) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return errors.New("select must be an object")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains([]string{`""`, `[]`, `{}`, `null`}, string(fields[name])) { // decode has made the body compact
			return errors.New("select." + name + " is empty; give it a value or leave it out")
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&s.Selection)
}

type replayRequest struct {
	Select    selected        `json:"select"`
	Set       json.RawMessage `json:"set"`
	Merge     json.RawMessage `json:"merge"`
	Fresh     bool            `json:"fresh"`
	Canary    int             `json:"canary"`
	Rate      float64         `json:"rate"`
	HaltAfter int             `json:"halt_after"`
	AtOnce    bool            `json:"at_once"`
	Detach    bool            `json:"detach"`
}

func (r replayRequest) options(common deadletter.Options) deadletter.ReplayOptions {
	return deadletter.ReplayOptions{
		Options: common, Set: r.Set, Merge: r.Merge, Fresh: r.Fresh, Canary: r.Canary, Rate: r.Rate, HaltAfter: r.HaltAfter,
		AtOnce: r.AtOnce, Detach: r.Detach,
	}
}

func (s *Server) replay(c *call) error {
	var request replayRequest
	return s.change(c, "replay", &request, func(o deadletter.Options) (deadletter.Summary, error) {
		return s.dead.Replay(c.ctx, request.Select.Selection, request.options(o))
	})
}

func (s *Server) resolve(c *call) error {
	var request struct {
		Select  selected           `json:"select"`
		Outcome deadletter.Outcome `json:"outcome"`
		Result  json.RawMessage    `json:"result"`
		Effect  string             `json:"effect"`
		Correct bool               `json:"correct"`
	}
	return s.change(c, "resolve", &request, func(o deadletter.Options) (deadletter.Summary, error) {
		return s.dead.Resolve(c.ctx, request.Select.Selection, deadletter.ResolveOptions{
			Options: o, Outcome: request.Outcome, Result: request.Result, Effect: request.Effect, Correct: request.Correct,
		})
	})
}

func (s *Server) discard(c *call) error {
	var request struct {
		Select selected `json:"select"`
		Undo   *bool    `json:"undo"`
	}
	return s.change(c, "discard", &request, func(o deadletter.Options) (deadletter.Summary, error) {
		discard := s.dead.Discard
		if request.Undo != nil && *request.Undo {
			discard = s.dead.DiscardAndUndo
		} else if request.Undo != nil {
			discard = s.dead.DiscardWithoutUndo
		}
		return discard(c.ctx, request.Select.Selection, o)
	})
}

func (s *Server) erase(c *call) error {
	var request deadletter.Erasure
	return s.change(c, "erase", &request, func(o deadletter.Options) (deadletter.Summary, error) { return s.dead.Erase(c.ctx, request, o) })
}

// progress is one line of a change's answer. Only the last is Finished.
type progress struct {
	deadletter.Summary
	Finished bool   `json:"finished"`
	Halted   bool   `json:"halted,omitempty"`
	Error    string `json:"error,omitempty"`
}

// progressEvery is also what keeps a proxy from closing the connection while canaries run.
const progressEvery = 250 * time.Millisecond

// change decodes a request, runs it and streams its progress. It lives only as long as the
// connection, except that a replay's rollout goes on.
func (s *Server) change(c *call, verb string, request any, run func(deadletter.Options) (deadletter.Summary, error)) error {
	if err := c.decode(request); err != nil {
		return err
	}
	lines := &lineStream{w: c.w}
	var reported time.Time
	report := func(summary deadletter.Summary) {
		if time.Since(reported) >= progressEvery {
			summary.Refusals, summary.Deaths, reported = nil, nil, time.Now()
			lines.send(progress{Summary: summary})
		}
	}
	summary, err := run(deadletter.Options{By: c.by(), Progress: report})
	if err != nil && summary.Selected == 0 && !lines.begun {
		return err
	}
	last := progress{Summary: summary, Finished: true, Halted: errors.Is(err, deadletter.ErrHalted)}
	if last.Halted {
		last.Error = err.Error()
	} else if err != nil {
		last.Error = s.explain(c, err).message
	}
	s.log.Info().Str("by", c.by()).Int("selected", summary.Selected).Int("done", summary.Done).Err(err).Str("rollout", summary.Rollout).Msg("request to " + verb + " ended")
	lines.send(last)
	return nil
}

// lineStream is an answer in JSON Lines. Until its first line, an error can still set the status.
type lineStream struct {
	w     http.ResponseWriter
	begun bool
}

func (l *lineStream) begin() {
	renewWriteLimit(l.w)
	if !l.begun {
		l.begun = true
		l.w.Header().Set("Content-Type", "application/x-ndjson")
		l.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the lines back
		l.w.WriteHeader(http.StatusOK)
	}
}

func (l *lineStream) Write(data []byte) (int, error) {
	l.begin()
	return l.w.Write(data)
}

// send drops errors: a failed write ends the request's context, and that ends the change.
func (l *lineStream) send(line progress) {
	_, _ = l.Write(append(jsonx.Must(line), '\n'))
	_ = http.NewResponseController(l.w).Flush()
}
