// Package show prints jobs and their events for people.
package show

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/pretty"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// StatusColour is the colour of a job's or an effect's status.
func StatusColour(status string) term.Colour {
	switch status {
	case string(jobs.Succeeded), string(jobs.EffectDone):
		return term.Green
	case string(jobs.Dead), string(jobs.EffectInDoubt):
		return term.Red
	case string(jobs.Paused), string(jobs.Waiting), string(jobs.EffectUncertain):
		return term.Yellow
	case string(jobs.Running):
		return term.Cyan
	}
	return term.Plain
}

// Record prints all that a record holds, and then the command that moves the job on.
func Record(w io.Writer, r jobs.Record, namespace string, now time.Time) error {
	p := &printer{w: w, style: term.StyleOf(w), now: now}
	p.heading(r)
	p.failure(r.Failure)
	p.questions(r.Questions)
	p.json("Input", r.Input)
	if r.InputBytes != nil {
		p.section("Input (not JSON)", term.Lines(string(r.InputBytes)))
	}
	p.json("State", r.State)
	p.json("Output", r.Output)
	p.effects(r.Effects)
	p.history(r)
	p.section("Next", nextCommand(r, namespace))
	return p.err
}

type printer struct {
	w     io.Writer
	style term.Style
	now   time.Time
	err   error // the first in writing
}

func (p *printer) print(text string) {
	_, err := io.WriteString(p.w, text)
	p.err = cmp.Or(p.err, err)
}

func (p *printer) title(title string) { p.print("\n" + p.style.Paint(term.Bold, title) + "\n") }

func (p *printer) section(title, safe string) {
	if safe != "" {
		p.title(title)
		p.print("  " + strings.ReplaceAll(strings.TrimRight(safe, "\n"), "\n", "\n  ") + "\n")
	}
}

func (p *printer) json(title string, value []byte) {
	p.section(title, term.JSON(pretty.Pretty(value)))
}

func (p *printer) table(title string, rows [][]string, columns ...term.Column) {
	if len(rows) == 0 {
		return
	}
	p.title(title)
	table := term.NewTable(p.w, columns...)
	table.Indent = "  "
	for _, row := range rows {
		table.Row(row...)
	}
	p.err = cmp.Or(p.err, table.Flush())
}

func (p *printer) time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST") + " (" + term.Ago(t, p.now) + ")"
}

func (p *printer) heading(r jobs.Record) {
	field := func(name, value string, colour term.Colour) {
		if value != "" {
			p.print(p.style.Paint(term.Dim, fmt.Sprintf("%-10s", name)) + p.style.Paint(colour, term.Visible(value)) + "\n")
		}
	}
	graph := r.Graph
	if r.Version > 1 {
		graph += fmt.Sprintf(" (version %d)", r.Version)
	}
	field("Job", r.ID, term.Bold)
	field("Status", string(r.Status), StatusColour(string(r.Status)))
	field("Graph", graph, term.Plain)
	field("Queue", r.Queue, term.Plain)
	field("Enqueued", p.time(r.EnqueuedAt), term.Plain)
	field("Wakes", p.time(r.WakesAt), term.Plain)
	field("Ended", p.time(r.EndedAt), term.Plain)
	field("Done", strings.Join(r.Done, ", "), term.Plain)
	field("To run", strings.Join(r.Due, ", "), term.Plain)
}

func (p *printer) failure(f *failure.Summary) {
	if f == nil {
		return
	}
	text := p.style.Paint(term.Red, term.Visible(string(f.Class))) + ": " + term.Lines(f.Message)
	if f.Detail != "" && f.Detail != f.Message {
		text += "\n" + term.Lines(f.Detail)
	}
	if f.Uncertain {
		text += "\nAn effect of this node may have happened."
	}
	p.section("Failure", text)
}

func (p *printer) questions(questions []jobs.Question) {
	var text string
	for _, q := range questions {
		text += term.Visible(q.Name) + ": " + term.Lines(q.Text) + "\n  asked " + p.time(q.AskedAt) + "\n"
		if !q.ExpiresAt.IsZero() {
			text += "  expires " + p.time(q.ExpiresAt) + "\n"
		}
		if q.Schema != nil {
			text += "  schema " + term.JSON(pretty.Ugly(q.Schema)) + "\n"
		}
	}
	p.section("Questions", text)
}

func (p *printer) effects(effects []jobs.Effect) {
	var rows [][]string
	for _, e := range effects {
		rows = append(rows, []string{e.Node, e.Name, e.Mode, string(e.Status), e.Key, string(e.Result)})
	}
	p.table("Effects", rows, term.Column{Title: "NODE"}, term.Column{Title: "EFFECT"}, term.Column{Title: "MODE"},
		term.Column{Title: "STATUS", Colour: StatusColour}, term.Column{Title: "KEY"}, term.Column{Title: "RESULT", Cut: true})
}

func (p *printer) history(r jobs.Record) {
	var rows [][]string
	for _, e := range r.History {
		rows = append(rows, []string{e.At.Local().Format("Jan 02 15:04:05.000"), kindWords(e.Kind), e.Node, particulars(e)})
	}
	dim := func(string) term.Colour { return term.Dim }
	p.table("History", rows, term.Column{Colour: dim}, term.Column{Colour: kindColour}, term.Column{}, term.Column{})
}

func nextCommand(r jobs.Record, namespace string) string {
	// An id that starts with a dash must come last, after "--".
	command := func(verb, flags string) string {
		if namespace != "" && namespace != wire.DefaultNamespace {
			flags = join(" ", flags, "--namespace "+namespace)
		}
		if strings.HasPrefix(r.ID, "-") {
			return join(" ", "cairn", verb, flags, "--", term.Quote(r.ID)) + "\n"
		}
		return join(" ", "cairn", verb, term.Quote(r.ID), flags) + "\n"
	}
	var text string
	for _, q := range r.Questions {
		text += command("job resume", "--question "+term.Quote(q.Name)+" --answer JSON")
	}
	if r.Status != jobs.Dead {
		return text
	}
	// The failure's class will not do: it stays in_doubt after the effect is resolved.
	for _, e := range r.Effects {
		if e.Status == jobs.EffectInDoubt && e.Mode != string(graph.Reconcile) {
			return fmt.Sprintf("Ask the provider about the call that node %s made at %s.\n", term.Visible(e.Node), e.At.UTC().Format(time.RFC3339)) +
				"Record the answer with one of these, and then replay the job.\n" +
				command("dlq resolve", "--happened --result JSON") + command("dlq resolve", "--did-not-happen")
		}
	}
	return command("dlq replay", "--dry-run")
}
