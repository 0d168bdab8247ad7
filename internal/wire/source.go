package wire

import (
	"strings"

	"github.com/nats-io/nats.go"
)

// headerSource is on a message that NATS has copied from another stream.
// It reads "STREAM SEQUENCE FILTER TRANSFORM SUBJECT IDENTITY".
const headerSource = "Nats-Stream-Source"

// sourceOrigin is the same in every copy that NATS makes of one message for one graph, and empty for any other message.
// After a crash, NATS copies the latest messages again.
//
// It cannot be the job's id: release 1 names such a job by its place in the job stream, and the two would each run it.
func sourceOrigin(h nats.Header, graph string) string {
	fields := strings.Fields(h.Get(headerSource))
	if len(fields) < 6 {
		// Before NATS 2.15 there is no identity, which tells a stream from a deleted one that had its name and sequences.
		return ""
	}
	stream, sequence, identity := fields[0], fields[1], fields[5]
	return strings.Join([]string{stream, sequence, identity, graph}, " ")
}
