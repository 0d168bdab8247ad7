package show

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/cairn/cairn/internal/cli/term"
)

// Screen is the room for a record. The zero Screen has no bounds.
type Screen struct{ Width, Height int }

// ScreenOf returns a terminal's, or that of a large one for any other writer.
func ScreenOf(w io.Writer) Screen {
	if width, height := term.Size(w); width > 0 {
		return Screen{width, max(height-1, 40)}
	}
	return Screen{200, 60}
}

// section is a title and its lines, which are safe to print.
type section struct {
	title string
	lines []string
	// fromEnd keeps the last lines, if not all fit.
	fromEnd bool
	kept    int
}

// fewestLines is the least to which a section is cut, the line that says so included.
const fewestLines = 3

// fit shortens the longest section, again and again, until all fit. It reports whether it left anything out.
func (s Screen) fit(sections []*section) (cut bool) {
	excess := 2 - s.Height // for the line that says how to see the rest
	for _, sec := range sections {
		if sec.kept = len(sec.lines); s.Height > 0 {
			sec.kept = min(sec.kept, s.Height)
		}
		excess += sec.kept + 2
	}
	for excess -= 2; s.Height > 0 && excess > 0; excess-- { // the first section has no title, and is never cut
		longest := slices.MaxFunc(sections, func(a, b *section) int { return min(len(a.title), 1)*a.kept - min(len(b.title), 1)*b.kept })
		if longest.kept <= fewestLines || longest.title == "" {
			break
		}
		longest.kept--
	}
	for _, sec := range sections {
		if left := len(sec.lines) - sec.kept + 1; left > 1 && sec.fromEnd {
			sec.lines, cut = append([]string{fmt.Sprintf("… %d earlier lines", left)}, sec.lines[left:]...), true
		} else if left > 1 {
			sec.lines, cut = append(sec.lines[:sec.kept-1], fmt.Sprintf("… %d more lines", left)), true
		}
	}
	return cut
}

// clip shortens text that has no colour to so many of the screen's lines. It reports whether it did.
func (s Screen) clip(text string, lines int) (string, bool) {
	if room := lines*s.Width - 12; s.Width > 0 && len(text) > room {
		short := runewidth.Truncate(strings.ToValidUTF8(text[:min(len(text), 8*room)], ""), room, "…")
		return short, short != text
	}
	return text, false
}
