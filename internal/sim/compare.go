package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// differences lists how a run departs from the undisturbed one.
func differences(want, got *Report, ignore []string) []string {
	var problems []string
	if ending(want) != ending(got) {
		problems = append(problems, fmt.Sprintf("the job %s; undisturbed, it %s", describeEnding(got), describeEnding(want)))
	}
	if want.State != nil && got.State != nil {
		problems = append(problems, changedFields("state", want.State.JSON(), got.State.JSON(), ignore)...)
	}
	if len(problems) == 0 && want.Status == engine.Succeeded {
		problems = changedFields("output", want.Output, got.Output, ignore)
	}
	problems = append(problems, overpayments(got, want)...)
	if len(got.Payments) < len(want.Payments) {
		problems = append(problems, fmt.Sprintf("it makes %d payments; undisturbed, %d", len(got.Payments), len(want.Payments)))
	}
	if len(got.Children) != len(want.Children) {
		problems = append(problems, fmt.Sprintf("it enqueues %d jobs; undisturbed, %d", len(got.Children), len(want.Children)))
	}
	return append(problems, strangeKeys(want.Calls, got.Calls)...)
}

// ending leaves out the count of attempts, which a replay starts again.
func ending(r *Report) string {
	e := LastEvent(r.Result)
	return fmt.Sprint(e.Status, " ", e.Node, " ", e.Class)
}

func describeEnding(r *Report) string {
	switch r.Status {
	case engine.Succeeded:
		return "succeeded"
	case engine.Paused:
		return "paused for an answer"
	case engine.Parked:
		return "waits for a signal"
	case engine.Undone:
		return "was undone"
	case engine.Failed:
		return fmt.Sprintf("died as %s (%s)", r.Failure.Class, r.Failure.Message)
	default:
		return fmt.Sprintf("stopped (%v)", r.Err)
	}
}

func changedFields(what string, want, got json.RawMessage, ignore []string) []string {
	var wantFields, gotFields map[string]json.RawMessage
	if json.Unmarshal(want, &wantFields) != nil || json.Unmarshal(got, &gotFields) != nil || wantFields == nil || gotFields == nil {
		return changed("the "+what, want, got)
	}
	all := maps.Clone(wantFields)
	maps.Copy(all, gotFields)
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.Contains(ignore, name) {
			problems = append(problems, changed(fmt.Sprintf("%s field %q", what, name), wantFields[name], gotFields[name])...)
		}
	}
	return problems
}

func changed(what string, want, got json.RawMessage) []string {
	a, b := canonical(want), canonical(got)
	if a == b {
		return nil
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	return []string{fmt.Sprintf("%s is %s; undisturbed, it is %s", what, excerpt(b, same), excerpt(a, same))}
}

// canonical makes equal values equal text, whatever the order of their keys.
func canonical(value json.RawMessage) string {
	var decoded any
	if jsonx.Unmarshal(value, &decoded) != nil {
		return "missing"
	}
	return string(jsonx.Must(decoded))
}

// excerpt shortens text to the part around the byte at which it differs.
func excerpt(text string, at int) string {
	const around = 40
	before, after := []rune(text[:at]), []rune(text[at:])
	if len(before) > around {
		before = append([]rune("..."), before[len(before)-around:]...)
	}
	if len(after) > around {
		after = append(after[:around], []rune("...")...)
	}
	return string(before) + string(after)
}

// strangeKeys finds the calls under a key that the undisturbed run never used. A key that follows a declined one is no such key.
func strangeKeys(want, got []Call) []string {
	known := map[string]bool{}
	for _, c := range want {
		known[c.Key()] = true
	}
	var problems []string
	for _, c := range got {
		if !known[c.Key()] && c.Rekeyed == 0 {
			known[c.Key()] = true
			problems = append(problems, fmt.Sprintf("effect %q of node %q went out under a second key, which the undisturbed run never used", c.Name, c.Node))
		}
	}
	return problems
}

// repeats finds the at-most-once calls that followed one that may have happened.
func repeats(calls []Call) []string {
	sent := map[string]bool{}
	var problems []string
	for _, c := range calls {
		if c.Mode == graph.AtMostOnce && sent[c.Key()] {
			problems = append(problems, fmt.Sprintf("at-most-once effect %q of node %q was sent twice", c.Name, c.Node))
		}
		sent[c.Key()] = sent[c.Key()] || !c.refused()
	}
	return problems
}
