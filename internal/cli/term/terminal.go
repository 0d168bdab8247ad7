package term

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	xterm "golang.org/x/term"
)

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// Width is the terminal's columns, or 0 if w is none.
func Width(w io.Writer) int {
	width, _ := Size(w)
	return width
}

// Size is the terminal's columns and lines, or zeroes if w is none.
func Size(w io.Writer) (width, height int) {
	if file, ok := w.(*os.File); ok {
		if width, height, err := xterm.GetSize(int(file.Fd())); err == nil {
			return width, height
		}
	}
	return 0, 0
}

// Colour is a way for text to stand out.
type Colour string

// The colours, as the parameters of an SGR sequence.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Dim    Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Style colours text, or leaves it as it is. The zero Style leaves it.
type Style struct{ on bool }

// StyleOf colours only on a terminal, and honours NO_COLOR.
func StyleOf(w io.Writer) Style {
	return Style{Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// On reports whether the style colours.
func (s Style) On() bool { return s.on }

// Paint colours text that is safe to print already.
func (s Style) Paint(c Colour, text string) string {
	if !s.on || c == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// ErrNoTerminal means that there is nobody to ask, so the command needs --yes.
var ErrNoTerminal = errors.New("there is no terminal to ask on; add --yes")

// Confirm asks a question that "y" or "yes" confirms. If in is no terminal it returns [ErrNoTerminal].
func Confirm(ctx context.Context, in io.Reader, out io.Writer, question string) (bool, error) {
	if !Is(in) {
		return false, ErrNoTerminal
	}
	fmt.Fprintf(out, "%s [y/N] ", Visible(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(out)
		return false, ctx.Err()
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	}
}
