package commands

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli/term"
)

// logEvery is how often progress is reported where there is no terminal to redraw.
const logEvery = 5 * time.Second

// progress is a bar on a terminal, and a line now and then elsewhere.
type progress struct {
	out    io.Writer
	past   string
	drawn  bool
	logged time.Time
}

func newProgress(out io.Writer, past string) *progress {
	return &progress{out: out, past: past, logged: time.Now()}
}

const eraseLine = "\r\x1b[K"

func (p *progress) show(s deadletter.Summary) {
	if width := term.Width(p.out); width > 0 && os.Getenv("TERM") != "dumb" {
		// A line that fills the terminal would wrap, and could not be redrawn.
		fmt.Fprint(p.out, eraseLine+runewidth.Truncate(bar(s, width/4)+"  "+progressLine(s, p.past), width-1, "…"))
		p.drawn = true
	} else if time.Since(p.logged) >= logEvery {
		fmt.Fprintln(p.out, progressLine(s, p.past))
		p.logged = time.Now()
	}
}

func (p *progress) clear() {
	if p.drawn {
		fmt.Fprint(p.out, eraseLine)
	}
}

func bar(s deadletter.Summary, width int) string {
	full := width * (s.Selected - s.Remaining) / max(s.Selected, 1)
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

func progressLine(s deadletter.Summary, past string) string {
	text := fmt.Sprintf("%d of %d %s", s.Done, s.Selected, past)
	if s.Canaries > 0 {
		text += fmt.Sprintf(", canaries running: %d", s.Canaries)
	}
	if s.DiedAgain > 0 {
		text += fmt.Sprintf(", %d died again", s.DiedAgain)
	}
	if s.Refused > 0 {
		text += fmt.Sprintf(", %d refused", s.Refused)
	}
	return text
}
