package engine

import (
	"encoding/json"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// streaming is a text that a try sends in pieces, in a job with secrets. No mask knows a secret that is spread over two.
type streaming struct {
	mu sync.Mutex
	// next is where the next piece that is shown belongs. Its text is held back, since it may be the start of a secret.
	next events.Piece
}

func (t *try) Progress(data json.RawMessage) {
	mask := t.run.mask.Load()
	if mask == nil {
		t.emitProgress(data)
		return
	}
	p, isPiece := record.PieceOf(&events.Event{Kind: events.Progress, Data: data})
	if !isPiece {
		t.emitProgress(data)
		return
	}
	t.text.CompareAndSwap(nil, &streaming{})
	s := t.text.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.Turn != s.next.Turn {
		t.showText(s, mask, s.next.Text)
	}
	if p.Turn != s.next.Turn || p.Offset == 0 {
		s.next = events.Piece{Turn: p.Turn, Offset: p.Offset}
	}
	shown, held := mask.Streamed(s.next.Text+p.Text, s.next.Offset == 0)
	if p.Text == "" && p.Offset == 0 { // it takes the text back
		t.emitProgress(data)
	}
	t.showText(s, mask, shown)
	s.next.Text = held
}

func (t *try) showText(s *streaming, mask *redact.Mask, text string) {
	if s.next.Text = ""; text == "" {
		return
	}
	text = gjson.ParseBytes(mask.JSON(jsonx.Must(text))).Str // as emit would, but before its length counts
	t.emitProgress(jsonx.Must(events.Piece{Turn: s.next.Turn, Offset: s.next.Offset, Text: text}))
	s.next.Offset += len(text)
}

// endText shows what was held back of a text that has ended, and not by a failure.
func (t *try) endText() {
	if s := t.text.Load(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		t.showText(s, t.run.mask.Load(), s.next.Text)
	}
}

func (t *try) emitProgress(data json.RawMessage) {
	t.run.emit(events.Event{Kind: events.Progress, Node: t.name, Attempt: t.info.Attempt, Data: data})
}
