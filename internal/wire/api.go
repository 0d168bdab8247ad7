package wire

import "encoding/json"

// Request is the body of a request to the job API.
type Request struct {
	ID string `json:"id"`
	// Answer and Question are for resume. Only operators edit state, so there is no edit here.
	Answer   json.RawMessage `json:"answer,omitempty"`
	Question string          `json:"question,omitempty"`
}

// ErrorReply is the body of a reply that failed. The micro service's error headers say the same.
type ErrorReply struct {
	Message string `json:"error"`
	Code    string `json:"code"`
}

// The codes of an ErrorReply.
const (
	CodeBadRequest  = "400"
	CodeUnknown     = "404"
	CodeRefused     = "409"
	CodeTooLarge    = "413"
	CodeUnavailable = "503"
)
