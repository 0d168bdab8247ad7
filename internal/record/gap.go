package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// A run that took a masked value for the true one could go another way than the job would. The value does not
// show that it is masked, since a number becomes null. So an export lists its gaps, and a run must have them filled.

// Gap is a place in an export where a secret was, and which the job may yet read.
type Gap struct {
	// Name is what a user calls it: "cards[0].number" in a state, "login/call:result" elsewhere.
	Name   string   `json:"name"`
	Record string   `json:"record,omitempty"` // its key, or empty for the input
	At     []string `json:"at,omitempty"`     // members' keys and items' indexes
}

// Masked returns the Input, the Checkpoint and the Gaps of an export. input must be valid JSON.
func (r Records) Masked(input []byte, m *redact.Mask) (shown json.RawMessage, checkpoint map[string]json.RawMessage, gaps []Gap) {
	r = r.folded(input)
	shown, checkpoint = m.Typed(input), r.Exported(m)
	gaps = Gap{}.within(gjson.ParseBytes(input), gjson.ParseBytes(shown))
	for _, key := range slices.Sorted(maps.Keys(checkpoint)) {
		if json.Valid(r[key]) {
			gaps = append(gaps, r.gapsIn(key, gjson.ParseBytes(checkpoint[key]))...)
		}
	}
	return shown, checkpoint, gaps
}

// folded returns the records with each log folded into its state, so that a gap is a field's whole value, and not one of the changes to it.
func (r Records) folded(input []byte) Records {
	r = maps.Clone(r)
	for _, key := range r.keys(prefixCursor) {
		f, err := r.Frame(pathIn(key), input, nil)
		if err != nil || f.State == nil || f.Cursor.LogFrom == f.Cursor.LogTo {
			continue
		}
		names := map[string]bool{}
		for _, name := range f.State.Names() {
			names[strings.ToLower(name)] = true
		}
		if len(names) == len(f.State.Names()) { // else only a Go graph can tell which spellings are one field
			f.dropLog()
			f.Rebase()
			r.Apply(f.Take())
		}
	}
	return r
}

// gapsIn leaves out what is only ever shown, such as history and errors, and the results of tasks that are over.
func (r Records) gapsIn(key string, shown gjson.Result) (gaps []Gap) {
	actual := gjson.ParseBytes(r[key])
	part := func(name string, at ...string) {
		path := strings.Join(at, ".")
		gaps = append(gaps, Gap{name, key, at}.within(actual.Get(path), shown.Get(path))...)
	}
	writes := func(actual, shown gjson.Result, at ...string) {
		originals := actual.Array()
		for i, w := range shown.Array() {
			g := Gap{w.Get("field").Str, key, append(slices.Clone(at), strconv.Itoa(i), "value")}
			for _, step := range w.Get("at").Array() {
				g.Name = memberName(g.Name, step)
			}
			gaps = append(gaps, g.within(originals[i].Get("value"), w.Get("value"))...)
		}
	}
	kind, path, _ := strings.Cut(key, ":")
	switch kind + ":" {
	case prefixBase, prefixSnapshot:
		return Gap{Record: key}.within(actual, shown)
	case prefixLog:
		writes(actual, shown)
	case prefixTask:
		writes(actual.Get("writes"), shown.Get("writes"), "writes")
	case prefixCommand:
		part("", "set")
		part("", "merge")
		part(shown.Get("question.name").Str+":answer", "answer")
	case prefixAnswer:
		_, question, _ := strings.Cut(path, "?")
		return Gap{Name: question + ":answer", Record: key}.within(actual, shown)
	case prefixSignal:
		part(shown.Get("signal.name").Str+":data", "signal", "data")
	case prefixUndo:
		if node := shown.Get("node").Str; !shown.Get("done").Bool() {
			writes(actual.Get("writes"), shown.Get("writes"), "writes")
			part(node+":result", "result")
			part(node+":item", "item")
		}
	case prefixEffect:
		// An undo gets its task's result, and any later node may ask under the same business key.
		if e, _, err := r.Effect(path); err == nil && (r.Unfinished(e.Path) || r[prefixUndo+e.Path] != nil || e.Shared != "") {
			name := shown.Get("node").Str + "/" + shown.Get("name").Str + ":"
			part(name+"result", "result")
			for member := range shown.Get("reply").ForEach {
				part(name+member.Str, "reply", member.Str)
			}
		}
	}
	return gaps
}

// within lists the places at or below g where shown differs from actual. Names come from shown, since a key can be a secret too.
func (g Gap) within(actual, shown gjson.Result) (gaps []Gap) {
	if actual.Raw == shown.Raw || !shown.Exists() {
		return nil
	} else if shown.Type != gjson.JSON {
		return []Gap{g}
	}
	var keys, values []gjson.Result
	for key, value := range actual.ForEach {
		keys, values = append(keys, key), append(values, value)
	}
	i := 0
	for key, value := range shown.ForEach {
		if i == len(keys) || key.Str != keys[i].Str && g.Name != "" {
			return []Gap{g}
		}
		inner := Gap{memberName(g.Name, key), g.Record, append(slices.Clone(g.At), key.String())}
		gaps = append(gaps, inner.within(values[i], value)...)
		i++
	}
	return gaps
}

func memberName(name string, step gjson.Result) string {
	if step.Type == gjson.Number {
		return name + "[" + step.String() + "]"
	} else if name == "" {
		return step.Str
	}
	return name + "." + step.Str
}

// anyItem names the gap in every item of its lists: "cards.number", as a secret field is declared, or "tokens[]".
func (g Gap) anyItem() string {
	if name := AnyItem(g.Name); !strings.HasSuffix(g.Name, "]") || name == g.Name {
		return name
	}
	return AnyItem(g.Name) + "[]"
}

// GapsError has the names of the gaps for which [Export.Filled] got no value.
type GapsError []string

func (e GapsError) Error() string {
	return fmt.Sprintf("the export hides secret values that the job may still read, so a run could go another way than the job would: %s", strings.Join(e, ", "))
}

// Filled returns the export with values in its gaps, by their names. g is the job's graph, and says which fields need none.
func (e Export) Filled(values map[string]json.RawMessage, g *graph.Graph) (Export, error) {
	var missing GapsError
	fills, names, isRead := map[string][]fill{}, map[string]bool{}, e.fieldsRead(g)
	unused := maps.Clone(values)
	for _, gap := range e.Gaps {
		name := gap.anyItem()
		value, given := values[gap.Name]
		if !given {
			value, given = values[name]
		}
		delete(unused, gap.Name)
		delete(unused, name)
		inRootState := (gap.Record == "" || gap.Record == prefixBase) && len(gap.At) > 0
		if names[name] = true; given {
			fills[gap.Record] = append(fills[gap.Record], fill{gap.At, value})
		} else if !inRootState || isRead(gap.At[0]) {
			missing = append(missing, name)
		}
	}
	if len(unused) > 0 {
		return e, fmt.Errorf("the export hides nothing named %q; it hides %q", slices.Min(slices.Collect(maps.Keys(unused))), slices.Sorted(maps.Keys(names)))
	} else if slices.Sort(missing); missing != nil {
		return e, slices.Compact(missing)
	}
	e.Checkpoint, e.Gaps = maps.Clone(e.Checkpoint), nil
	for key, list := range fills {
		if key == "" {
			e.Input = json.RawMessage(filled(gjson.ParseBytes(e.Input), list))
		} else if record := e.Checkpoint[key]; record != nil {
			e.Checkpoint[key] = json.RawMessage(filled(gjson.ParseBytes(record), list))
		}
	}
	return e, nil
}

// fieldsRead tells the fields of the job's own state that g may read from the job's position on.
func (e Export) fieldsRead(g *graph.Graph) func(field string) bool {
	records := e.records()
	c, err := records.Cursor("")
	if commands, _ := records.Commands(); err != nil || !records.HasFrame("") || len(commands) > 0 { // it may begin from its input
		return func(string) bool { return true }
	}
	var due []string
	for _, d := range slices.Concat(c.Due, c.Joins) {
		due = append(due, d.ID)
	}
	return g.ReadsFrom(due).Has
}

type fill struct {
	at    []string
	value json.RawMessage
}

// filled walks v once, however many values it takes.
func filled(v gjson.Result, fills []fill) string {
	below := map[string][]fill{}
	for _, f := range fills {
		if len(f.at) == 0 {
			return string(f.value)
		}
		below[f.at[0]] = append(below[f.at[0]], fill{f.at[1:], f.value})
	}
	if len(fills) == 0 || v.Type != gjson.JSON {
		return v.Raw
	}
	var members []string
	for key, value := range v.ForEach {
		text := filled(value, below[key.String()])
		if v.IsObject() {
			text = string(jsonx.Must(key.Str)) + ":" + text
		}
		members = append(members, text)
	}
	if v.IsObject() {
		return "{" + strings.Join(members, ",") + "}"
	}
	return "[" + strings.Join(members, ",") + "]"
}
