package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// A job that keeps its steps has a ring of them, as it has of events. The limits hold the ring to 16 MiB.
const (
	keptSteps      = 250
	stepBytes      = 64 << 10
	stepValueBytes = 16 << 10
)

type stepEntry struct {
	N int `json:"n"`
	progress.Step
}

// NextStep is the number of the step that the job keeps next. It scans every record.
func (r Records) NextStep() (next int) {
	for _, key := range r.keys(prefixStep) {
		next = max(next, int(gjson.GetBytes(r[key], "n").Int())+1)
	}
	return next
}

// KeptStep returns the record of a step that Shown has prepared.
func KeptStep(n int, s progress.Step) Record {
	return Record{prefixStep + strconv.Itoa(n%keptSteps), jsonx.Must(stepEntry{n, s})}
}

// Steps returns those that the job has kept, oldest first, and whether there were earlier ones.
// They pass through m again, since a later step may have made a value secret.
func (r Records) Steps(m *redact.Mask) (steps []progress.Step, cut bool) {
	var entries []stepEntry
	for _, key := range r.keys(prefixStep) {
		var e stepEntry
		if _, err := r.read(key, &e); err == nil { // a damaged one must not hide the rest
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b stepEntry) int { return cmp.Compare(a.N, b.N) })
	for _, e := range entries {
		steps = append(steps, ShownStep(e.Step, m))
	}
	return steps, len(entries) > 0 && entries[0].N > 0
}

// ShownStep returns a step without its secrets, and cut to size. It hides first, since no mask knows half a secret.
func ShownStep(s progress.Step, m *redact.Mask) progress.Step {
	shown := progress.Step{Node: s.Node, Attempt: s.Attempt, At: s.At, Error: Cut(m.Text(s.Error), MessageBytes), LeftOut: s.LeftOut}
	room := stepBytes
	fits := func(size int) bool {
		if room -= size + len(`{"field":"","op":"append","value":},`); room < 0 {
			shown.LeftOut++
		}
		return room >= 0
	}
	for _, c := range s.Calls {
		if c.Sent, c.Size = cutValue(m.Sent(c.Sent), c.Size); fits(len(c.Sent)) {
			shown.Calls = append(shown.Calls, c)
		}
	}
	for _, w := range s.Writes {
		if w.Value, w.Size = cutValue(m.Field(w.Field, w.Value), w.Size); fits(len(w.Field) + len(w.Value)) {
			shown.Writes = append(shown.Writes, w)
		}
	}
	return shown
}

// cutValue turns a large value into a string with its start. size is that of one that has been cut already.
func cutValue(value json.RawMessage, size int) (json.RawMessage, int) {
	if size > 0 || len(value) <= stepValueBytes {
		return value, size
	}
	return jsonx.Must(strings.ToValidUTF8(string(value[:stepValueBytes]), "")), len(value)
}
