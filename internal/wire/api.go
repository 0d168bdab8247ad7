package wire

import (
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/cairn/cairn/internal/jsonx"
)

// Request is the body of a request to the job API.
type Request struct {
	ID string `json:"id"`
	// Answer and Question are for resume. Only operators edit state, so there is no edit here.
	Answer   json.RawMessage `json:"answer,omitempty"`
	Question string          `json:"question,omitempty"`
	// OutputFrom makes get answer with an OutputPart.
	OutputFrom *int `json:"output_from,omitempty"`
}

// OutputPart is as much of a job's output, from an offset, as fits in a message.
type OutputPart struct {
	Part []byte `json:"part"`
	Size int    `json:"size"` // of the whole; 0 if the job has none
	// EndedAt tells the parts of one job from those of a later one with its id.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// ErrorReply is the body of a reply that failed. The micro service's error headers say the same.
type ErrorReply struct {
	Message string `json:"error"`
	Code    string `json:"code"`
}

// Msg returns the reply as a message.
func (r ErrorReply) Msg() *nats.Msg {
	return &nats.Msg{Header: nats.Header{micro.ErrorHeader: {r.Message}, micro.ErrorCodeHeader: {r.Code}}, Data: jsonx.Must(r)}
}

// The codes of an ErrorReply.
const (
	CodeBadRequest  = "400"
	CodeUnknown     = "404"
	CodeRefused     = "409"
	CodeTooLarge    = "413"
	CodeUnavailable = "503"
)
