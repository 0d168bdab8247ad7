package record

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
)

// Question is an open question, as stored.
type Question struct {
	Key     string          `json:"key"`
	Name    string          `json:"name"`             // what `job resume --question` takes
	Asking  int             `json:"asking,omitempty"` // the number in Name, if it has one
	Text    string          `json:"text"`
	Schema  json.RawMessage `json:"schema,omitempty"`
	Asked   time.Time       `json:"asked"`
	Expires time.Time       `json:"expires,omitzero"`
	// Stamp changes with whatever may rightly change the text: an edit or a new build. It is empty if the text never varies by itself.
	Stamp string `json:"stamp,omitempty"`
}

// Wording is what a question said, in short.
type Wording struct {
	Text  uint32 `json:"text"` // a checksum
	Stamp string `json:"stamp,omitempty"`
}

// Wording returns the question's.
func (q Question) Wording() Wording { return Wording{Checksum([]byte(q.Text)), q.Stamp} }

// Reworded reports whether an edit or a deploy has made q another question than the one that was asked.
func (q Question) Reworded(asked Wording) bool {
	return q.Wording().Text != asked.Text && (q.Stamp == "" || q.Stamp != asked.Stamp)
}

// Bind returns an answer that holds for the question as it is worded.
func (q Question) Bind(value json.RawMessage) Answer {
	return Answer{Value: value, To: new(q.Wording())}
}

// Answer is the answer to a question, as stored.
type Answer struct {
	Value json.RawMessage `json:"answer"`
	// To is what it answers. Without that, it answers what its node asks next.
	To *Wording `json:"to,omitempty"`
	// Unchecked is the number of the command that brought it, until its node has taken it.
	Unchecked int `json:"unchecked,omitempty"`
}

// Base is the question's name without its number, which all of its askings share.
func (q Question) Base() string { return strings.TrimSuffix(q.Name, askingSuffix(q.Asking)) }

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
	return Batch{Delete: []string{q.Key}, Put: []Record{q.Answered(q.Bind(answer))}}
}

// Answered returns the record of the question's answer.
func (q Question) Answered(a Answer) Record { return Record{answerKey(q.Key), jsonx.Must(a)} }

// Question returns the open question with a key, or nil.
func (r Records) Question(key string) (*Question, error) {
	var q Question
	if found, err := r.read(key, &q); !found || err != nil {
		return nil, err
	}
	return &q, nil
}

// Answer returns the answer to the question with a key. It is zero if there is none.
func (r Records) Answer(key string) (a Answer, err error) {
	found, err := r.read(answerKey(key), &a)
	if found && err == nil && a.Value == nil {
		err = damaged("record %q is incomplete", answerKey(key))
	}
	return a, err
}

// QuestionKeys lists the keys of the open questions.
func (r Records) QuestionKeys() []string { return r.keys(prefixQuestion) }

// Asked returns the record that must be stored with any question that opens. It lists those that are open then, unless they are many.
func Asked(open map[string]bool) Record {
	const mostListed = 50
	if len(open) > mostListed {
		return Record{KeyAsked, flag}
	}
	return Record{KeyAsked, jsonx.Must(slices.Sorted(maps.Keys(open)))}
}

// OpenQuestions returns the keys of the questions that may be open, by the record of KeyAsked alone, if that lists them.
func (r Records) OpenQuestions(f Format) (keys []string, listed bool) {
	found, err := r.read(KeyAsked, &keys)
	return keys, found && err == nil && f != 1 // a worker of release 1 opens questions without it
}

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
