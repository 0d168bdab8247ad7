package serve

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/record"
)

// cursor is how far a reader of a job's events has come. It is each event's id, so any server can go on from it.
type cursor struct {
	// ms is the time of the last event that the history has too, and told has the marks of those in that millisecond.
	ms   int64
	told []uint32
	// text is the time of the last piece of a reply, in nanoseconds, and report the mark of the last other progress.
	text   int64
	report uint32
}

// endCursor is the id of the last event.
const endCursor = "end"

// mostTold bounds a cursor's length. Past it, a reader that comes back may get an event twice.
const mostTold = 64

func mark(e *events.Event) uint32 {
	return crc32.ChecksumIEEE(slices.Concat([]byte(e.Kind), []byte(e.Node), e.Data))
}

func (c cursor) String() string {
	text := fmt.Sprintf("%x-%x-%x", c.ms, c.text, c.report)
	for _, m := range c.told {
		text += fmt.Sprintf("-%x", m)
	}
	return text
}

func parseCursor(text string) (c cursor, ok bool) {
	if text == "" {
		return c, true
	}
	parts := strings.Split(text, "-")
	for i, part := range parts {
		n, err := strconv.ParseInt(part, 16, 64)
		switch {
		case err != nil:
			return c, false
		case i == 0:
			c.ms = n
		case i == 1:
			c.text = n
		case i == 2:
			c.report = uint32(n)
		default:
			c.told = append(c.told, uint32(n))
		}
	}
	return c, len(parts) >= 3 && len(c.told) <= mostTold
}

// kept are the kinds that a reader gets from a job's history if it has missed them. The history's others are never published, or not as it has them.
var kept = []events.Kind{
	events.NodeCompleted, events.NodeFailed, events.Retry, events.FreshStart, events.TakenOver, events.InputIgnored, events.EffectUnknown, events.Signalled,
	events.WaitExpired, events.ChildEnqueued, events.Undoing, events.TaskOffered, events.Replayed, events.Resumed, events.Edited, events.Resolved, events.JobPaused,
}

// covers reports whether the reader has had an event of a kept kind.
func (c cursor) covers(e *events.Event) bool {
	return e.At.UnixMilli() < c.ms || e.At.UnixMilli() == c.ms && slices.Contains(c.told, mark(e))
}

func (c cursor) after(e *events.Event) cursor {
	_, isPiece := record.PieceOf(e)
	switch ms := e.At.UnixMilli(); {
	case isPiece:
		c.text = max(c.text, e.At.UnixNano())
	case e.Kind == events.Progress:
		c.report = mark(e)
	case !slices.Contains(kept, e.Kind):
	case ms > c.ms:
		c.ms, c.told = ms, []uint32{mark(e)}
	case ms == c.ms && len(c.told) < mostTold:
		c.told = append(slices.Clip(c.told), mark(e))
	}
	return c
}
