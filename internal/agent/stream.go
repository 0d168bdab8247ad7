package agent

import (
	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// stream reports one reply's text as it arrives.
type stream struct {
	try          *graph.Try
	once         bool // its readers cannot begin again
	turn, offset int
}

func (s *stream) send(text string) {
	if text == "" {
		return
	} else if s.once {
		s.try.Last()
	}
	s.try.Progress(jsonx.Must(events.Piece{Turn: s.turn, Offset: s.offset, Text: text}))
	s.offset += len(text)
}

// isFinal reports whether the reply is the only one that there can be.
func (s *stream) isFinal() bool { return s.once && s.offset > 0 }

// takeBack tells readers at once that the text so far is void. The next try may be a long way off, or have no text.
func (s *stream) takeBack() {
	if s.offset > 0 && !s.once {
		s.try.Progress(jsonx.Must(events.Piece{Turn: s.turn}))
		s.offset = 0
	}
}
