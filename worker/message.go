package worker

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// message answers JetStream for a job's message, as any client may that knows its ack subject. So a job
// keeps nothing else of it, and need not have fetched it. One that has no message needs no answer.
type message struct {
	conn       *nats.Conn
	ackSubject string
}

var ack, nak, inProgress = []byte("+ACK"), []byte("-NAK"), []byte("+WPI")

func (m message) Ack() error        { return m.answer(ack) }
func (m message) InProgress() error { return m.answer(inProgress) }

func (m message) NakWithDelay(delay time.Duration) error {
	if delay <= 0 {
		return m.answer(nak)
	}
	return m.answer(fmt.Appendf(nil, `-NAK {"delay":%d}`, delay))
}

func (m message) answer(body []byte) error {
	if m.ackSubject == "" {
		return nil
	}
	return m.conn.Publish(m.ackSubject, body)
}
