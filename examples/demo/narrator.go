package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/jobs"
)

// narrator prints the story, slowly enough to follow.
type narrator struct {
	beat  time.Duration
	style term.Style
	mu    sync.Mutex // the provider speaks from goroutines of its own
	out   io.Writer
}

func newNarrator(out io.Writer, beat time.Duration) *narrator {
	return &narrator{beat: beat, style: term.StyleOf(out), out: out}
}

func (n *narrator) print(colour term.Colour, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	fmt.Fprintln(n.out, n.style.Paint(colour, text))
}

func (n *narrator) pause() { time.Sleep(2 * n.beat) }

func (n *narrator) chapter(title string) {
	n.pause()
	n.print(term.Bold, "\n"+title)
}

func (n *narrator) line(who string, colour term.Colour, what string) {
	n.print(term.Plain, n.style.Paint(term.Dim, fmt.Sprintf("  %-10s", who))+n.style.Paint(colour, what))
}

func (n *narrator) aside(who, what string) { n.line(who, term.Dim, what) }

func (n *narrator) event(e events.Event) {
	switch {
	case e.Kind == events.NodeCompleted:
		n.line("worker", term.Plain, n.style.Paint(term.Green, "✓ ")+e.Node)
	case e.Kind == events.Retry:
		n.line("worker", term.Yellow, fmt.Sprintf("↻ %s failed (%s); retry in %s", e.Node, e.Class, term.Span(e.Wait)))
	case e.Kind == events.NodeFailed:
		n.line("worker", term.Red, fmt.Sprintf("✗ %s failed (%s); not retried", e.Node, e.Class))
	case e.Kind == events.JobEnded && e.Status == string(jobs.Dead):
		n.line("worker", term.Red, e.Job+" is a dead letter, and keeps its checkpoint")
	case e.Kind == events.JobEnded:
		n.line("worker", term.Green, e.Job+" "+e.Status)
	}
}
