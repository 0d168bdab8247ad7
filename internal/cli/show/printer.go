package show

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/pretty"

	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
)

// Printer gathers the sections of one thing that is shown whole.
type Printer struct {
	w        io.Writer
	style    term.Style
	screen   Screen
	now      time.Time
	sections []*section
	clipped  bool
}

// NewPrinter takes the writer that its text is meant for.
func NewPrinter(w io.Writer, screen Screen, now time.Time) *Printer {
	return &Printer{w: w, style: term.StyleOf(w), screen: screen, now: now}
}

func (p *Printer) String() string {
	var out strings.Builder
	for _, s := range p.sections {
		indent := ""
		if s.title != "" {
			indent = "  "
			out.WriteString("\n" + p.style.Paint(term.Bold, s.title) + "\n")
		}
		out.WriteString(indent + strings.Join(s.lines, "\n"+indent) + "\n")
	}
	return out.String()
}

// Field adds a line to a heading, unless the value is empty.
func (p *Printer) Field(lines []string, name, value string, colour term.Colour) []string {
	if value == "" {
		return lines
	}
	return append(lines, p.style.Paint(term.Dim, fmt.Sprintf("%-10s", name))+p.style.Paint(colour, p.clip(value, 2)))
}

// Add takes lines that are safe to print.
func (p *Printer) Add(title string, lines []string) *section {
	s := &section{title: title, lines: lines}
	if len(lines) > 0 {
		p.sections = append(p.sections, s)
	}
	return s
}

// clip makes text safe to print, on so many lines of the screen.
func (p *Printer) clip(text string, lines int) string {
	text, clipped := p.screen.clip(text, lines)
	p.clipped = p.clipped || clipped
	return term.Visible(text)
}

// lines splits text, and clips each line to so many of the screen.
func (p *Printer) lines(each int, text string) (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\t", "    ")) {
		lines = append(lines, p.clip(strings.TrimSuffix(line, "\n"), each))
	}
	return lines
}

func (p *Printer) text(title string, each int, text string) *section {
	return p.Add(title, p.lines(each, text))
}

// JSON adds a value, indented.
func (p *Printer) JSON(title string, value []byte) { p.text(title, 1, term.JSON(pretty.Pretty(value))) }

// Table adds one, unless it has no rows.
func (p *Printer) Table(title string, rows [][]string, columns ...grid.Column) *section {
	var text strings.Builder
	table := grid.NewTableFor(p.w, &text, columns...)
	for _, row := range rows {
		for i := range row {
			row[i] = p.clip(row[i], 1)
		}
		table.Row(row...)
	}
	_ = table.Flush() // a builder takes everything
	return p.Add(title, strings.FieldsFunc(text.String(), func(r rune) bool { return r == '\n' }))
}

// Time is in the local zone, and empty for zero.
func (p *Printer) Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST") + " (" + term.Ago(t, p.now) + ")"
}
