package wire

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
)

// A worker keeps for a while the text that it has streamed. A watch notice with a reply subject asks for it: the worker
// answers with events, and then with an empty message. One that has neither the job nor any of its text says nothing.

// headerAfter has the time, in nanoseconds since 1970, up to which the asker has the text.
const headerAfter = "Cairn-After"

// PieceAfter is the header of a piece's event. It has the time of the piece before, which shows a watcher whether it has missed any.
func PieceAfter(previous time.Time) nats.Header {
	return nats.Header{headerAfter: {strconv.FormatInt(previous.UnixNano(), 10)}}
}

// Follows returns that time in nanoseconds, or 0 for a first piece and for any other event.
func Follows(m *nats.Msg) int64 {
	nanos, _ := strconv.ParseInt(m.Header.Get(headerAfter), 10, 64)
	return nanos
}

// TextWanted returns the time after which a watch notice asks for text, and whether it asks.
func (n Namespace) TextWanted(notice *nats.Msg) (after time.Time, asks bool) {
	return time.Unix(0, Follows(notice)), n.IsInbox(notice.Reply)
}

// TextAfter returns the pieces that a job has streamed since a time. It returns what it has when ctx ends, since no worker may have any.
func (n Namespace) TextAfter(ctx context.Context, conn *nats.Conn, id string, afterNanos int64) (pieces []events.Event, err error) {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	notice := &nats.Msg{Subject: n.WatchNotice(), Reply: answers.Subject, Data: []byte(id), Header: PieceAfter(time.Unix(0, afterNanos))}
	if err := conn.PublishMsg(notice); err != nil {
		return nil, err
	}
	for {
		var e events.Event
		if m, err := answers.NextMsgWithContext(ctx); err != nil || json.Unmarshal(m.Data, &e) != nil {
			return pieces, nil //nolint:nilerr // the last message, no worker, or no more time
		}
		pieces = append(pieces, e)
	}
}
