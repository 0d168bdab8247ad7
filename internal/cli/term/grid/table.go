// Package grid prints tables. It is apart from package term so that a worker, which prints none, links no character widths.
package grid

import (
	"bufio"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/cairn/cairn/internal/cli/term"
)

// Column is one column of a table.
type Column struct {
	Title string
	Right bool // for numbers
	// Cut lets the column be shortened to fit a terminal. Leave it off for ids.
	Cut bool
	// Colour, if set, chooses each cell's colour.
	Colour func(cell string) term.Colour
}

const (
	sampleRows  = 1000 // set the widths, so that a long list needs no more memory
	gap         = "  "
	shortestCut = 12
)

// Table prints aligned rows, made [term.Visible]. Nothing is cut unless it prints to a terminal.
type Table struct {
	out     *bufio.Writer
	style   term.Style
	room    int // 0 for no limit
	columns []Column
	widths  []int // nil while rows are held
	held    [][]string
}

// NewTable returns a table. One with no rows prints nothing, and one with no titles no heading.
func NewTable(w io.Writer, columns ...Column) *Table {
	return NewTableFor(w, w, columns...)
}

// NewTableFor returns a table that looks as it would on a terminal, and is written elsewhere.
func NewTableFor(terminal, w io.Writer, columns ...Column) *Table {
	return &Table{out: bufio.NewWriter(w), style: term.StyleOf(terminal), room: term.Width(terminal), columns: columns}
}

// Row adds a row, with a cell for each column.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(t.columns))
	for i, cell := range cells {
		row[i] = term.Visible(cell)
	}
	if t.widths != nil {
		t.print(row, false)
	} else if t.held = append(t.held, row); len(t.held) == sampleRows {
		t.release()
	}
}

// Flush prints what is held, and returns the first error in writing.
func (t *Table) Flush() error {
	if len(t.held) > 0 {
		t.release()
	}
	return t.out.Flush()
}

func (t *Table) release() {
	titles := make([]string, len(t.columns))
	t.widths = make([]int, len(t.columns))
	for i, column := range t.columns {
		titles[i], t.widths[i] = column.Title, len(column.Title)
		for _, row := range t.held {
			t.widths[i] = max(t.widths[i], runewidth.StringWidth(row[i]))
		}
	}
	t.fit()
	if strings.Join(titles, "") != "" {
		t.print(titles, true)
	}
	for _, row := range t.held {
		t.print(row, false)
	}
	t.held = nil
}

// fit takes from the widest column that may be cut, until the table fits or none can give.
func (t *Table) fit() {
	if t.room == 0 {
		return
	}
	excess := len(gap)*(len(t.widths)-1) - t.room
	for _, width := range t.widths {
		excess += width
	}
	for ; excess > 0; excess-- {
		widest := -1
		for i, width := range t.widths {
			if t.columns[i].Cut && width > shortestCut && (widest < 0 || width > t.widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			return
		}
		t.widths[widest]--
	}
}

func (t *Table) print(row []string, heading bool) {
	line := ""
	for i, cell := range row {
		column, colour := t.columns[i], term.Plain
		if heading {
			colour = term.Dim
		} else if column.Colour != nil {
			colour = column.Colour(cell)
		}
		if column.Cut && t.room > 0 {
			cell = runewidth.Truncate(cell, t.widths[i], "…")
		}
		padding := strings.Repeat(" ", max(t.widths[i]-runewidth.StringWidth(cell), 0))
		if cell = t.style.Paint(colour, cell); column.Right {
			line += padding + cell + gap
		} else {
			line += cell + padding + gap
		}
	}
	_, _ = t.out.WriteString(strings.TrimRight(line, " ") + "\n") // Flush reports it
}
