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

// progressBar is a bar on a terminal, and a line now and then elsewhere.
type progressBar struct {
	out    io.Writer
	past   string
	drawn  bool
	named  bool
	logged time.Time
}

func newProgress(out io.Writer, past string) *progressBar {
	return &progressBar{out: out, past: past, logged: time.Now()}
}

const eraseLine = "\r\x1b[K"

func (p *progressBar) show(s deadletter.Summary) {
	if s.Rollout != "" && s.Selected > 1 && !p.named {
		p.named = true
		fmt.Fprintf(p.out, "This is rollout %s. It goes on if you leave; `cairn dlq stop %[1]s` stops it.\n", s.Rollout)
	}
	if width := term.Width(p.out); width > 0 && os.Getenv("TERM") != "dumb" {
		// A line that fills the terminal would wrap, and could not be redrawn.
		fmt.Fprint(p.out, eraseLine+runewidth.Truncate(bar(s, width/4)+"  "+progressLine(s, p.past), width-1, "…"))
		p.drawn = true
	} else if time.Since(p.logged) >= logEvery {
		fmt.Fprintln(p.out, progressLine(s, p.past))
		p.logged = time.Now()
	}
}

func (p *progressBar) clear() {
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
	for i, count := range []int{s.Succeeded, s.Running, s.DiedAgain, s.Refused} {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, []string{"succeeded", "still running", "died again", "refused"}[i])
		}
	}
	if len(s.Awaited) > 0 {
		text += "; " + term.Visible(awaited(s.Awaited[0]))
	}
	return text
}
