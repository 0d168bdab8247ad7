package wire

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
)

// headerSource is on a message that NATS has copied from another stream.
// It reads "STREAM SEQUENCE FILTER TRANSFORM SUBJECT IDENTITY".
const headerSource = "Nats-Stream-Source"

// sourcedID names a copied message by its place in the stream that it came from, and is empty for any other.
// Its place in the job stream would not do: after a crash, NATS copies the latest messages again.
func sourcedID(h nats.Header, graph string) string {
	fields := strings.Fields(h.Get(headerSource))
	if len(fields) < 6 {
		// Before NATS 2.15 there is no identity, which tells a stream from a deleted one that had its name and sequences.
		return ""
	}
	stream, sequence, identity := fields[0], fields[1], fields[5]
	id := fmt.Sprintf("%s-%s-%.8s", stream, sequence, IDToken(identity+" "+graph))
	if CheckID(id) != nil {
		return IDToken(id)
	}
	return id
}
