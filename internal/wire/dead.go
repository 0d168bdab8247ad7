package wire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
)

// Format is the version of everything that Cairn stores, in NATS and in Redis.
const Format = 1

const headerDeadLetter = "Cairn-Dead-Letter"

// DeadLetter is the summary of a dead job. It travels in a header, so that a
// listing reads no bodies; the body is the job's input, byte for byte.
type DeadLetter struct {
	Format     int    `json:"format"`
	ID         string `json:"id"`
	Graph      string `json:"graph"`
	Queue      string `json:"queue"`
	Generation int    `json:"generation"`
	Thread     int    `json:"thread"`
	// Failure has no Detail. Cause is a hash of the detail without its ids and numbers.
	Failure  failure.Summary `json:"failure"`
	Cause    string          `json:"cause"`
	Enqueued time.Time       `json:"enqueued_at"`
	Died     time.Time       `json:"died_at"`
	// InputLeftOut is set when the input was too large to fit beside the summary.
	InputLeftOut bool `json:"input_left_out,omitempty"`
}

// Message builds the entry.
func (d DeadLetter) Message(n Namespace, input []byte) *nats.Msg {
	d.Format, d.Failure.Detail = Format, ""
	return &nats.Msg{
		Subject: n.Dead(d.Queue, d.Graph, IDToken(d.ID)),
		Header:  nats.Header{headerID: {d.ID}, headerDeadLetter: {string(jsonx.Must(d))}},
		Data:    input,
	}
}

// OpenDeadLetter reads an entry's summary.
func OpenDeadLetter(h nats.Header) (DeadLetter, error) {
	var d DeadLetter
	if err := json.Unmarshal([]byte(h.Get(headerDeadLetter)), &d); err != nil {
		return d, fmt.Errorf("not a dead letter: header %s: %w", headerDeadLetter, err)
	}
	if d.Format != Format {
		return d, fmt.Errorf("the dead letter is in format %d, and this program reads %d; upgrade it", d.Format, Format)
	}
	return d, nil
}
