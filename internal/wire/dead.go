package wire

import "github.com/nats-io/nats.go"

const headerDeadLetter = "Cairn-Dead-Letter"

// DeadMessage builds an entry of the dead-letter stream. The summary travels in a
// header, so that a listing reads no bodies; the body is the job's input, byte for byte.
func (n Namespace) DeadMessage(queue, graph, id, summary string, input []byte) *nats.Msg {
	return &nats.Msg{
		Subject: n.Dead(queue, graph, IDToken(id)),
		Header:  nats.Header{headerID: {id}, headerDeadLetter: {summary}},
		Data:    input,
	}
}

// DeadSummary returns the summary that DeadMessage was given.
func DeadSummary(h nats.Header) string { return h.Get(headerDeadLetter) }
