package show

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/cli/term"
)

// Event prints one event on one line, as it happens.
func Event(w io.Writer, e events.Event) {
	style, kind := term.StyleOf(w), kindWords(e.Kind)
	line := fmt.Sprintf("%s  %s  %s", style.Paint(term.Dim, e.At.Local().Format("15:04:05.000")),
		style.Paint(kindColour(kind), fmt.Sprintf("%-15s", term.Visible(kind))), term.Visible(join("  ", e.Node, particulars(e))))
	fmt.Fprintln(w, strings.TrimRight(line, " "))
}

func kindWords(kind events.Kind) string { return strings.ReplaceAll(string(kind), "_", " ") }

func kindColour(words string) term.Colour {
	switch events.Kind(strings.ReplaceAll(words, " ", "_")) {
	case events.NodeFailed, events.EffectInDoubt, events.EditRefused:
		return term.Red
	case events.Retry, events.JobPaused, events.FreshStart, events.TakenOver, events.HandedBack, events.EffectUnknown, events.WaitExpired, events.Undoing, events.TaskLost:
		return term.Yellow
	case events.NodeCompleted:
		return term.Green
	}
	return term.Plain
}

// particulars is all that an event says beyond its time, kind and node.
func particulars(e events.Event) string {
	parts := []string{e.Status, string(e.Class)}
	if e.Attempt > 1 || e.Attempt == 1 && e.Class != "" {
		parts = append(parts, fmt.Sprintf("attempt %d", e.Attempt))
	}
	if e.Took > 0 {
		parts = append(parts, "took "+term.Span(e.Took))
	}
	if e.Wait > 0 {
		parts = append(parts, "next in "+term.Span(e.Wait))
	}
	if e.By != "" {
		parts = append(parts, "by "+e.By)
	}
	return join(": ", join(", ", parts...), e.Message, string(e.Data))
}

// join leaves out the empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
