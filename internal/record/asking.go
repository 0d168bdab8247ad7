package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// Askings counts how often a job has asked under one name, so that each asking has a name of its
// own: "approve", then "approve#2". An answer that is sent again then finds its question closed.
type Askings struct {
	Count int `json:"count"`
	// Key and Text, a checksum, are those of the last asking.
	Key  string `json:"key,omitempty"`
	Text uint32 `json:"text,omitempty"`
	// Earlier says that another task asked before that one.
	Earlier bool `json:"earlier,omitempty"`
}

func askingSuffix(n int) string {
	if n < 2 {
		return ""
	}
	return "#" + strconv.Itoa(n)
}

// Number gives a question, which has its base name, the name of its asking. A task that
// asks the same again, having had no answer that it could use, keeps the name.
func (r Records) Number(q Question) (numbered Question, count Record, err error) {
	var a Askings
	key, text := prefixAskings+q.Name, q.Wording().Text
	if _, err := r.read(key, &a); err != nil {
		return q, count, err
	}
	if a.Key != q.Key || a.Text != text {
		a = Askings{Count: a.Count + 1, Key: q.Key, Text: text, Earlier: a.Earlier || a.Count > 0 && a.Key != q.Key}
	}
	if suffix := askingSuffix(a.Count); suffix != "" {
		q.Name, q.Asking = q.Name+suffix, a.Count
	}
	return q, Record{key, jsonx.Must(a)}, nil
}

// UncountedAskings returns counts for the askings that release 1 made, as far as the job's records still show them.
func (r Records) UncountedAskings() []Record {
	found := map[string]Askings{}
	add := func(q Question) {
		earlier := found[q.Base()].Count > 0
		found[q.Base()] = Askings{Count: 1, Key: q.Key, Text: q.Wording().Text, Earlier: earlier}
	}
	for _, e := range r.Events() {
		if e.Kind == events.Resumed && e.Node != "" && !strings.Contains(e.Node, "#") {
			add(Question{Name: e.Node})
		}
	}
	commands, _ := r.Commands() // the run reports any damage
	for _, c := range commands {
		if c.Question != nil {
			add(*c.Question)
		}
	}
	open, _ := r.Questions()
	for _, q := range open {
		add(q)
	}
	var records []Record
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if r[prefixAskings+name] == nil {
			records = append(records, Record{prefixAskings + name, jsonx.Must(found[name])})
		}
	}
	return records
}

// askings returns the counts by base name.
func (r Records) askings() map[string]Askings {
	counts := Records{}
	for _, key := range r.keys(prefixAskings) {
		counts[key] = r[key]
	}
	counts.Apply(Batch{Put: r.UncountedAskings()})
	all := map[string]Askings{}
	for key := range counts {
		var a Askings
		if _, err := counts.read(key, &a); err != nil {
			a = Askings{Earlier: true}
		}
		all[strings.TrimPrefix(key, prefixAskings)] = a
	}
	return all
}

// Pick finds the open question that an answer is for, by its name or by the end of it. The name must single
// it out among all that the job has ever asked, or a repeated answer could reach a later question.
// The error is for whoever answers, and follows the job's name.
func (r Records) Pick(open []Question, name string) (*Question, error) {
	askings := r.askings()
	var meant []string // the full names that it could stand for
	for base, a := range askings {
		for n := 1; n <= a.Count; n++ {
			if full := base + askingSuffix(n); full == name || strings.HasSuffix(full, "/"+name) {
				meant = append(meant, full)
			}
		}
	}
	if slices.Contains(meant, name) || slices.ContainsFunc(open, func(q Question) bool { return q.Name == name }) {
		meant = []string{name}
	}
	if name == "" && len(open) == 1 && len(askings) == 1 && !askings[open[0].Base()].Earlier {
		meant = []string{open[0].Name}
	}
	i := slices.IndexFunc(open, func(q Question) bool { return slices.Contains(meant, q.Name) })
	switch {
	case len(meant) == 1 && i >= 0:
		return &open[i], nil
	case len(open) == 0:
		return nil, fmt.Errorf("has no open question%s", r.closed(meant))
	case name == "" && len(open) == 1:
		return nil, fmt.Errorf("has had an earlier question, which is answered or closed, so an answer must name its question; %s is open", QuestionNames(open))
	case name == "":
		return nil, fmt.Errorf("has %d open questions; name one of %s", len(open), QuestionNames(open))
	case i >= 0:
		return nil, fmt.Errorf("has asked %d questions that end in %q; give the full name of one that is open: %s", len(meant), name, QuestionNames(open))
	}
	return nil, fmt.Errorf("has no open question %q%s; it has %s", name, r.closed(meant), QuestionNames(open))
}

// closed says what became of a question that was asked and is not open.
func (r Records) closed(names []string) string {
	if len(names) != 1 {
		return ""
	}
	history := r.Events()
	commands, _ := r.Commands() // what is readable
	for _, c := range commands {
		history = append(history, c.Event())
	}
	return cmp.Or(AnsweredIn(history, names[0]), fmt.Sprintf(": %q has been answered, or has expired", names[0]))
}

// AnsweredIn ends a sentence with when a question was answered, if the history shows that.
func AnsweredIn(history []events.Event, name string) string {
	for _, e := range slices.Backward(history) {
		if e.Kind == events.Resumed && e.Node != "" && (e.Node == name || name == "") {
			return fmt.Sprintf(": %q was answered already, at %s", e.Node, e.At.UTC().Format(time.RFC3339))
		}
	}
	return ""
}

// QuestionNames lists some of the questions for a message.
func QuestionNames(questions []Question) string {
	var quoted []string
	for _, q := range questions[:min(len(questions), 20)] {
		quoted = append(quoted, strconv.Quote(q.Name))
	}
	if len(quoted) < len(questions) {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
