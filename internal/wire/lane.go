package wire

import (
	"strings"

	"github.com/cairn/cairn/internal/base/names"
)

// Priority is declared where graphs, which know no server, can use it too.
type Priority = names.Priority

// The priorities.
const (
	High   = names.High
	Normal = names.Normal
	Low    = names.Low
)

// Lane is a queue's jobs of one priority: "default", "default~high" or "default~low". It is
// their subjects' token and their consumer's name. No queue's name has a tilde.
type Lane string

// LaneOf takes a priority that has been parsed.
func LaneOf(queue string, p Priority) Lane {
	if p == "" {
		return Lane(queue)
	}
	return Lane(queue + "~" + string(p))
}

// Lanes returns those of some queues, each one's normal lane first.
func Lanes(queues ...string) (lanes []Lane) {
	for _, queue := range queues {
		lanes = append(lanes, Lane(queue), LaneOf(queue, High), LaneOf(queue, Low))
	}
	return lanes
}

const closing = "~close"

// ClosingLane has the tickets of a queue's jobs that are only to be ended. It has no messages.
func ClosingLane(queue string) Lane { return Lane(queue + closing) }

// Closes reports whether the lane is such a one.
func (l Lane) Closes() bool { return strings.HasSuffix(string(l), closing) }

// Priority is empty for the normal lane, and for a token that names no lane.
func (l Lane) Priority() Priority {
	_, suffix, _ := strings.Cut(string(l), "~")
	p, _ := Priority(suffix).Parse()
	return p
}

// Queue is the whole of a token that names no lane, so that a producer's mistake shows as a queue with no worker.
func (l Lane) Queue() string {
	if queue, _, _ := strings.Cut(string(l), "~"); l.Priority() != "" || l.Closes() {
		return queue
	}
	return string(l)
}
