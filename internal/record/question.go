package record

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// Question is an open question, as stored.
type Question struct {
	Key     string          `json:"key"`
	Name    string          `json:"name"` // what `job resume --question` takes
	Text    string          `json:"text"`
	Schema  json.RawMessage `json:"schema,omitempty"`
	Asked   time.Time       `json:"asked"`
	Expires time.Time       `json:"expires,omitzero"`
}

// QuestionKey is the Key of the question that the task at path asks under a name.
func QuestionKey(path, name string) string { return prefixQuestion + path + "?" + name }

// AskedBy returns the path of the task that asks the question with this key.
func AskedBy(key string) string {
	path, _, _ := strings.Cut(strings.TrimPrefix(key, prefixQuestion), "?")
	return path
}

func answerKey(questionKey string) string {
	return prefixAnswer + strings.TrimPrefix(questionKey, prefixQuestion)
}

// Open returns the change that opens the question. It drops an earlier answer if there is one.
func (q Question) Open(answered bool) Batch {
	b := Batch{Put: []Record{{q.Key, jsonx.Must(q)}}}
	if answered {
		b.Delete = []string{answerKey(q.Key)}
	}
	return b
}

// Close returns the change that replaces the question with its answer.
func (q Question) Close(answer json.RawMessage) Batch {
	return Batch{Delete: []string{q.Key}, Put: []Record{q.answer(answer)}}
}

func (q Question) answer(answer json.RawMessage) Record {
	return Record{answerKey(q.Key), jsonx.Must(map[string]json.RawMessage{"answer": answer})}
}

// Question returns the open question with a key, or nil.
func (r Records) Question(key string) (*Question, error) {
	var q Question
	if found, err := r.read(key, &q); !found || err != nil {
		return nil, err
	}
	return &q, nil
}

// Answer returns the answer to the question with a key, or nil.
func (r Records) Answer(key string) (json.RawMessage, error) {
	var stored struct{ Answer json.RawMessage }
	found, err := r.read(answerKey(key), &stored)
	if found && err == nil && stored.Answer == nil {
		err = damaged("record %q is incomplete", answerKey(key))
	}
	return stored.Answer, err
}

// QuestionKeys lists the keys of the open questions.
func (r Records) QuestionKeys() []string { return r.keys(prefixQuestion) }

// Questions returns the open questions by name.
func (r Records) Questions() ([]Question, error) {
	var questions []Question
	for _, key := range r.QuestionKeys() {
		q, err := r.Question(key)
		if err != nil {
			return nil, err
		}
		questions = append(questions, *q)
	}
	slices.SortFunc(questions, func(a, b Question) int { return strings.Compare(a.Name, b.Name) })
	return questions, nil
}

// IsQuestion reports whether key is that of a question.
func IsQuestion(key string) bool { return strings.HasPrefix(key, prefixQuestion) }
