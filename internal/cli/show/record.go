// Package show prints jobs and their events for people.
package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/pretty"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// StatusColour is the colour of a job's or an effect's status.
func StatusColour(status string) term.Colour {
	switch status {
	case string(jobs.Succeeded), string(jobs.EffectDone):
		return term.Green
	case string(jobs.Dead), string(jobs.EffectInDoubt), string(progress.Failed), "failing":
		return term.Red
	case string(jobs.Paused), string(jobs.Waiting), string(jobs.EffectUncertain), string(progress.UndoUnsettled), string(progress.UndoLeft):
		return term.Yellow
	case string(jobs.Running):
		return term.Cyan
	}
	return term.Plain
}

// Record prints a record, and then the command that moves the job on. If that does not fit the screen, it says how to get the rest.
func Record(w io.Writer, r jobs.Record, screen Screen, namespace string, now time.Time) error {
	p := NewPrinter(w, screen, now)
	p.heading(r)
	p.failure(r.Failure)
	p.progress(r)
	p.questions(r.Questions)
	p.undos(r)
	p.JSON("Input", r.Input)
	p.text("Input (not JSON)", 1, string(r.InputBytes))
	p.text(fmt.Sprintf("Input (the start of %d bytes, which is all that is kept)", r.InputSize), 4, r.InputStart)
	p.JSON("State", r.State)
	p.JSON("Output", r.Output)
	p.effects(r.Effects)
	p.usage(r.Usage)
	p.steps(r)
	p.history(r)
	command := commandFor(r.ID, namespace)
	p.Add("Next", nextCommands(r, namespace))

	cut := screen.fit(p.sections) || p.clipped
	out := p.String()
	if verb := "job show"; cut {
		if r.State == nil && r.Status == jobs.Dead { // Redis may have lost it
			verb = "dlq show"
		}
		out += "\nSome of this is cut. For all of it: " + command(verb, "--full") + "\n"
	}
	_, err := io.WriteString(w, out)
	return err
}

func (p *Printer) heading(r jobs.Record) {
	var lines []string
	field := func(name, value string, colour term.Colour) { lines = p.Field(lines, name, value, colour) }
	graph := r.Graph
	if r.Version > 1 {
		graph += fmt.Sprintf(" (version %d)", r.Version)
	}
	field("Job", r.ID, term.Bold)
	field("Status", string(r.Status), StatusColour(string(r.Status)))
	if r.Undoing != "" {
		field("Undoing", "it ends "+string(r.Undoing)+" once its undos are done", term.Yellow)
	}
	if r.SkippedFor != "" {
		field("Skipped", "in favour of job "+r.SkippedFor, term.Plain)
	}
	field("Graph", graph, term.Plain)
	field("Queue", r.Queue, term.Plain)
	field("Priority", string(r.Priority), term.Plain)
	field("Order key", r.OrderKey, term.Plain)
	field("Tenant", r.Tenant, term.Plain)
	if r.Schedule != "" {
		field("Schedule", r.Schedule+", for "+r.ScheduledAt.Format(time.RFC3339), term.Plain)
	}
	field("Parent", r.Parent, term.Plain)
	field("Children", strings.Join(r.Children, ", "), term.Plain)
	field("Labels", strings.Join(label.Pairs(r.Labels), " "), term.Plain)
	field("Enqueued", p.Time(r.EnqueuedAt), term.Plain)
	field("Wakes", p.Time(r.WakesAt), term.Plain)
	field("Ended", p.Time(r.EndedAt), term.Plain)
	field("Erased", p.Time(r.ErasedAt), term.Yellow)
	done := r.Done
	for _, n := range r.Nodes {
		if r.Done == nil && n.State == progress.Done { // a finished job has only these
			done = append(done, n.Name)
		}
	}
	field("Done", strings.Join(done, ", "), term.Plain)
	field("To run", strings.Join(r.Due, ", "), term.Plain)
	p.Add("", lines)
}

func (p *Printer) failure(f *failure.Summary) {
	if f == nil {
		return
	}
	text := f.Message
	if f.Uncertain {
		text += "\nAn effect of this node may have happened."
	}
	if f.Detail != "" && f.Detail != f.Message {
		text += "\n" + f.Detail
	}
	s := p.text("Failure", 3, cmp.Or(text, " "))
	s.lines[0] = p.style.Paint(term.Red, term.Visible(string(f.Class))) + ": " + s.lines[0]
}

// progress prints the nodes of which there is more to say than that they are done or due, and the waits.
func (p *Printer) progress(r jobs.Record) {
	var rows [][]string
	for _, n := range r.Nodes {
		plain := slices.Contains([]progress.State{progress.Done, progress.Next, progress.NotYet, progress.NotTaken}, n.State)
		if note := nodeNote(n); note != "" || !plain {
			rows = append(rows, []string{n.Name, strings.ReplaceAll(string(n.State), "_", " "), note})
		}
	}
	p.Table("Nodes", rows, grid.Column{}, grid.Column{Colour: StatusColour}, grid.Column{})
	var lines []string
	for _, w := range r.Waits {
		lines = append(lines, p.clip(Wait(w, p.now), 2))
	}
	p.Add("Waits", lines)
}

func (p *Printer) questions(questions []jobs.Question) {
	var text string
	for _, q := range questions {
		text += term.Visible(q.Name) + ": " + q.Text + "\n  asked " + p.Time(q.AskedAt) + "\n"
		if !q.ExpiresAt.IsZero() {
			text += "  expires " + p.Time(q.ExpiresAt) + "\n"
		}
		if q.Schema != nil {
			text += "  schema " + term.JSON(pretty.Ugly(q.Schema)) + "\n"
		}
	}
	p.text("Questions", 3, text)
}

func (p *Printer) undos(r jobs.Record) {
	var rows [][]string
	for _, u := range r.Undos {
		rows = append(rows, []string{u.Node, u.Undo, string(u.State), UndoNote(u.State)})
	}
	title := "Undos"
	if r.Undoing == "" && (!r.Status.Settled() || r.Status == jobs.Paused || r.Status == jobs.Dead) {
		title += " (a cancel runs them, in this order)"
	}
	p.Table(title, rows, grid.Column{Title: "NODE"}, grid.Column{Title: "UNDO"}, grid.Column{Title: "STATE", Colour: StatusColour}, grid.Column{})
}

// effects puts those that may have happened first, where no cut takes them.
func (p *Printer) effects(effects []jobs.Effect) {
	var open, rest [][]string
	for _, e := range effects {
		row := []string{e.Node, e.Name, e.Mode, string(e.Status), e.Key, "", string(e.Result)}
		if e.ResultSize > 0 {
			row[6] = fmt.Sprintf("(%d bytes, not kept)", e.ResultSize)
		} else if e.Arguments != "" {
			row[6] = "(called with " + e.Arguments + ")"
		}
		if !e.At.IsZero() {
			row[5] = e.At.Local().Format("Jan 02 15:04:05")
		}
		if e.State == jobs.StateUncertain {
			open = append(open, row)
		} else {
			rest = append(rest, row)
		}
	}
	p.Table("Effects", append(open, rest...), grid.Column{Title: "NODE"}, grid.Column{Title: "EFFECT"}, grid.Column{Title: "MODE"},
		grid.Column{Title: "STATUS", Colour: StatusColour}, grid.Column{Title: "KEY"}, grid.Column{Title: "SENT"}, grid.Column{Title: "RESULT", Cut: true})
}

func (p *Printer) steps(r jobs.Record) {
	var lines []string
	for _, step := range r.Steps {
		for _, line := range stepLines(step) {
			lines = append(lines, p.clip(line, 1))
		}
	}
	title := "Steps"
	if r.StepsCut {
		title += " (earlier ones were not kept)"
	}
	p.Add(title, lines).fromEnd = true
}

func (p *Printer) history(r jobs.Record) {
	var rows [][]string
	for _, e := range r.History {
		rows = append(rows, []string{e.At.Local().Format("Jan 02 15:04:05.000"), kindWords(e.Kind), e.Node, particulars(e)})
	}
	title, dim := "History", func(string) term.Colour { return term.Dim }
	if r.HistoryCut {
		title += " (cut: of the events before the last 200, only what people did was kept)"
	}
	p.Table(title, rows, grid.Column{Colour: dim}, grid.Column{Colour: kindColour}, grid.Column{}, grid.Column{}).fromEnd = true
}
