package sim

import (
	"fmt"
	"strings"

	"github.com/cairn/cairn/events"
)

// Finding is a run that went wrong.
type Finding struct {
	Point    Point
	Problems []string

	want, got *Report
}

func (f *Finding) Error() string {
	return strings.TrimSpace(f.Account() + "\n" + f.advice())
}

// Account says what went wrong, without the advice, which is for a graph in Go.
func (f *Finding) Account() string {
	var text strings.Builder
	switch {
	case f.want == nil:
		text.WriteString("the run goes wrong even with no crash:\n")
	case f.Point.Write == 0:
		text.WriteString("two runs differ even with no crash:\n")
	default:
		side := map[bool]string{false: "before", true: "after"}[f.Point.After]
		fmt.Fprintf(&text, "%s %s write %d of %d (%s) changes the outcome:\n", f.Point.Disturbance, side, f.Point.Write, f.want.writes, f.got.struck)
	}
	for _, problem := range f.Problems {
		text.WriteString("  - " + problem + "\n")
	}
	return text.String() + "the run: " + story(f.got.Events, f.Point.Disturbance)
}

func (f *Finding) advice() string {
	switch {
	case f.want == nil:
		return ""
	case f.Point.Write == 0:
		return "Make new fakes each time the graph is built, and ignore fields that hold the time or chance."
	case f.Point.Disturbance == Day:
		return "Cairn repeats a call for as long as its key's lifetime. Keep that within the time for which the provider remembers keys."
	case f.Point.Disturbance == Cancel && f.got.Records.Ends() != "":
		return "An undo runs for each visit or item that has made an effect, even if its node has not finished. Take what it\n" +
			"did from idempotency.Undone, and make the undo's own call in idempotency.Do."
	case f.Point.Disturbance == Deploy:
		return "Jobs under way cannot follow this change. Give the next graph a higher version, and keep the old one until they have ended."
	case f.got.Failure != nil && f.got.Failure.Uncertain:
		return "After a crash, a call that was cut off may have happened, so only a handler that names its classes takes the failure."
	}
	return "A node runs again after a crash. Put each call that changes something in idempotency.Do, under a\n" +
		"fixed name, and pass its key to the provider. Let fakes fail by attempt, not by count of calls."
}

// story tells a run in one line, keeping the part around the disturbance if it is long.
func story(list []events.Event, d Disturbance) string {
	const around = 8
	var parts []string
	crash := 0
	for _, e := range list {
		switch e.Kind {
		case events.NodeCompleted:
			parts = append(parts, e.Node)
		case events.Retry:
			parts = append(parts, e.Node+" (retry)")
		case events.NodeFailed:
			parts = append(parts, fmt.Sprintf("%s (%s)", e.Node, e.Class))
		case events.TakenOver:
			crash = len(parts)
			parts = append(parts, strings.ToUpper(string(d[strings.LastIndexByte(string(d), ' ')+1:])))
		case events.Resolved, events.Replayed, events.Cancelled, events.Signalled:
			parts = append(parts, string(e.Kind))
		case events.JobEnded, events.JobPaused:
			parts = append(parts, e.Status)
		default:
		}
	}
	if len(parts) > crash+around+1 {
		parts = append(parts[:crash+around], "...")
	}
	if crash > around {
		parts = append([]string{"..."}, parts[crash-around:]...)
	}
	return strings.Join(parts, " > ")
}
