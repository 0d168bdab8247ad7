package show

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/progress"
)

// Wait says on one line what a task or a job waits for, and until when. It is not yet safe to print.
func Wait(w progress.Wait, now time.Time) string {
	when := term.Ago(w.Until, now)
	if left := w.Until.Sub(now); left < time.Second {
		when = "now"
	} else if left > time.Minute {
		when += w.Until.Local().Format(" (Jan 02 15:04:05)")
	}
	signal := fmt.Sprintf("waits for the signal %s, under the key %q", strings.Join(w.Signals, " or "), w.Key)
	if !w.Until.IsZero() {
		signal += ", and expires " + when
	}
	line := fmt.Sprintf("waits in the line of the key %q", w.Key)
	if w.Behind != "" {
		line += ", where job " + w.Behind + " has the turn"
	} else {
		line = fmt.Sprintf("joins the line of the key %q once no earlier job of its graph is left in NATS", w.Key)
	}
	if w.Blocked {
		line += " and is dead"
	}
	dependency := w.Dependency
	if w.Per != "" {
		dependency += " for " + w.Per
	}
	text, known := map[progress.Reason]string{
		progress.Retry:        fmt.Sprintf("retries %s, after attempt %d failed", when, w.Attempt),
		progress.Sleep:        "sleeps, and wakes " + when,
		progress.Signal:       signal,
		progress.Task:         taskWait(w, now),
		progress.Dependency:   "waits for the dependency " + dependency + ", and asks again " + when,
		progress.BusinessKey:  "waits for another job's call under the same business key, and looks again " + when,
		progress.OpenCall:     "has a call that may still land, and asks the provider about it " + when,
		progress.Outage:       "tries again " + when,
		progress.Delay:        "is delayed, and starts " + when,
		progress.MissingGraph: "waits for a worker with its graph, and is offered again " + when,
		progress.DeadLetter:   "tries to store its dead letter again " + when,
		progress.QueuePaused:  "waits for its queue, which is paused",
		progress.Line:         line,
		progress.Debounce:     fmt.Sprintf("starts %s, unless a newer job of the key %q replaces it", when, w.Key),
		progress.Slot:         "is ready, and waits for a free slot",
		progress.NoWorker:     "waits for a worker, and its queue has none",
	}[w.Reason]
	if w.Class != "" {
		text += " as " + string(w.Class)
	}
	if !known {
		text = "waits (" + string(w.Reason) + ")"
	}
	if w.Node == "" {
		w.Node = "the job"
	}
	return join(": ", w.Node+" "+text, w.Message)
}

func taskWait(w progress.Wait, now time.Time) string {
	text := "waits for a taker of the task " + w.Task
	switch {
	case !w.TakenAt.IsZero():
		if text = "has the task " + w.Task + " with a taker, who took it " + term.Ago(w.TakenAt, now); !w.Until.IsZero() {
			text += ", and times out " + term.Ago(w.Until, now)
		}
	case w.Dependency != "":
		text = "has the task " + w.Task + " held back by the dependency " + w.Dependency
	case w.Message != "":
		text = "has the task " + w.Task
	}
	if w.Progress != nil {
		text += fmt.Sprintf("; its progress is %.300s", w.Progress)
	}
	return text
}

// UndoNote explains an undo's state, where that takes more than its name.
func UndoNote(state progress.UndoState) string {
	return map[progress.UndoState]string{
		progress.UndoUnsettled: "only if its call happened; if Cairn cannot find out, it asks an operator",
		progress.UndoUncertain: "it may not have taken the work back; see its effects",
		progress.UndoLeft:      "not undone",
	}[state]
}

// nodeNote is what there is to say of a node beyond the lists of those that are done and due.
func nodeNote(n progress.Node) string {
	var items, visits, gone string
	if n.Items.Total > 0 {
		items = fmt.Sprintf("%d of %d items done", n.Items.Done, n.Items.Total)
	} else if n.Items.Done > 0 {
		items = term.Count(n.Items.Done, "item") + " done"
	}
	if n.Items.Failed > 0 {
		items = join(", ", items, fmt.Sprintf("%d failed", n.Items.Failed))
	}
	if n.Visits > 1 {
		visits = term.Count(n.Visits, "visit")
	}
	if n.Gone {
		gone = "no longer in the graph"
	}
	return join(", ", items, visits, gone)
}

// stepLines are not yet safe to print.
func stepLines(s progress.Step) []string {
	heading := s.At.Local().Format("15:04:05.000") + "  " + s.Node
	if s.Attempt > 1 {
		heading += fmt.Sprintf(", attempt %d", s.Attempt)
	}
	return append([]string{heading}, stepParts(s, "  ")...)
}

func stepParts(s progress.Step, indent string) (lines []string) {
	part := func(kind, text string, size int) {
		if size > 0 {
			text = fmt.Sprintf("the start of %d bytes: %s", size, text)
		}
		lines = append(lines, fmt.Sprintf("%s%-7s %s", indent, kind, text))
	}
	for _, c := range s.Calls {
		part(c.Kind, string(c.Sent), c.Size)
	}
	for _, w := range s.Writes {
		part(w.Op, strings.TrimSuffix(w.Field+" = "+string(w.Value), " = "), w.Size)
	}
	if s.Error != "" {
		part("failed", s.Error, 0)
	}
	if s.LeftOut > 0 {
		part("…", fmt.Sprintf("and %d more, which were not kept", s.LeftOut), 0)
	}
	return lines
}

// Step prints what a step did, among the events of a run.
func Step(w io.Writer, s progress.Step) {
	for _, line := range stepParts(s, "") {
		fmt.Fprintf(w, "%s  %-15s  %s\n", term.StyleOf(w).Paint(term.Dim, s.At.Local().Format("15:04:05.000")), "step", term.Visible(s.Node+"  "+line))
	}
}
