package engine

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Ask is a question that a node puts to a person.
type Ask struct {
	Name    string // tells apart the questions of one node; may be empty
	Text    string
	Schema  json.RawMessage // JSON Schema for the answer, checked before it is accepted
	Expires time.Duration
	Default json.RawMessage // the answer once it has expired; without one the node fails
	// Check refuses an answer that the schema let through. The question is then asked again.
	Check func(json.RawMessage) error
}

// Question is an open question, as stored.
type Question struct {
	Key     string          `json:"key"`
	Name    string          `json:"name"` // what `job resume --question` takes
	Text    string          `json:"text"`
	Schema  json.RawMessage `json:"schema,omitempty"`
	Asked   time.Time       `json:"asked"`
	Expires time.Time       `json:"expires,omitzero"`
}

// Ask returns the answer, or a signal that pauses the task. The node runs again
// from its top when the answer is in.
func (t *Try) Ask(a Ask) (answer json.RawMessage, err error) {
	if t.again(prefixQuestion + a.Name) {
		return nil, structural("question %q is asked twice in one try; give each question its own name", t.question(a, "").Name)
	}
	r := t.step.f.r
	place := t.path + "?" + a.Name
	err = t.store(func() error {
		var b Batch
		var stored struct{ Answer json.RawMessage }
		if answered, err := r.read(prefixAnswer+place, &stored); err != nil {
			return err
		} else if answered {
			if answer = stored.Answer; answer == nil {
				return damaged("record %q is incomplete", prefixAnswer+place)
			}
			if a.Check == nil || a.Check(answer) == nil {
				return nil
			}
			r.note(events.Event{Kind: events.EditRefused, Node: t.name, Message: "the answer does not fit: " + a.Check(answer).Error()})
			b.Delete = []string{prefixAnswer + place}
		}
		var q Question
		open, err := r.read(prefixQuestion+place, &q)
		switch {
		case err != nil:
			return err
		case !open:
			q = t.question(a, prefixQuestion+place)
			b.put(q.Key, jsonx.Must(q))
			if err := r.commit(b); err != nil {
				return err
			}
			r.openQuestion(q.Key)
		// Against the run's start: an answer given in time since then is not visible yet.
		case !q.Expires.IsZero() && !r.began.Before(q.Expires):
			if answer = a.Default; answer == nil {
				return failure.New(failure.Expired, "nobody answered in time")
			}
			b.Delete = []string{q.Key}
			b.Put = []Record{answerRecord(q, answer)}
			return r.commit(b)
		}
		return &parked{until: q.Expires, asked: true}
	})
	return answer, err
}

func (t *Try) question(a Ask, key string) Question {
	q := Question{Key: key, Name: t.name, Text: cut(a.Text, 16<<10), Schema: a.Schema, Asked: t.Now().UTC()}
	if a.Name != "" {
		q.Name += "/" + a.Name
	}
	if a.Expires > 0 {
		q.Expires = q.Asked.Add(a.Expires)
	}
	return q
}

func answerRecord(q Question, answer json.RawMessage) Record {
	return Record{
		Key:   prefixAnswer + strings.TrimPrefix(q.Key, prefixQuestion),
		Value: jsonx.Must(map[string]json.RawMessage{"answer": answer}),
	}
}

func (r *run) openQuestion(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.questions == nil {
		r.questions = map[string]bool{}
	}
	r.questions[key] = true
}

// questionsUnder needs r.mu held.
func (r *run) questionsUnder(path string) []string {
	var keys []string
	for key := range r.questions {
		if under(strings.TrimPrefix(key, prefixQuestion), path) {
			keys = append(keys, key)
		}
	}
	return keys
}
