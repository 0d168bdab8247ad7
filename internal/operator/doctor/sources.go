package doctor

import (
	"cmp"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// judgeSources looks at a job stream that copies messages from other streams.
func judgeSources(c jetstream.StreamConfig) []Finding {
	if len(c.Sources) == 0 {
		return nil
	}
	r := report{subject: "stream " + c.Name}
	// The version is that of the stream's own server, which the connection's need not be. NATS 2.10 gives none.
	version := cmp.Or(c.Metadata["_nats.ver"], "2.10")
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 15 {
		r.add(Danger, "sources", fmt.Sprintf("it has sources on NATS %s: a restart copies old messages again, and their jobs can run twice", version),
			"upgrade NATS to 2.15 or later")
	}
	if c.MaxMsgSize > 0 {
		r.add(Warning, "max_msg_size", fmt.Sprintf("it has sources and max_msg_size is %d: a larger message stops its source", c.MaxMsgSize),
			fmt.Sprintf("run `nats stream edit %s --max-msg-size=-1`; workers dead-letter an input over their limit", c.Name))
	}
	return r.findings
}
