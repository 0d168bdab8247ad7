package record

import (
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/events"
)

// PieceOf reports whether an event has a piece of a reply.
func PieceOf(e *events.Event) (p events.Piece, ok bool) {
	if e.Kind != events.Progress {
		return p, false
	}
	members := 0
	for name, value := range gjson.ParseBytes(e.Data).ForEach {
		switch members++; {
		case name.Str == "turn" && value.Type == gjson.Number:
			p.Turn = int(value.Int())
		case name.Str == "offset" && value.Type == gjson.Number:
			p.Offset = int(value.Int())
		case name.Str == "text" && value.Type == gjson.String:
			p.Text = value.Str
		default:
			return p, false
		}
	}
	return p, members == 3
}
