// Package wire is Cairn's contract with NATS: subjects, headers and streams.
package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"

	"github.com/cairn/cairn/internal/base/names"
)

// Defaults and limits that producers and workers share.
const (
	DefaultNamespace  = "cairn"
	DefaultQueue      = "default"
	DefaultInputBytes = 512 << 10
	DefaultNesting    = 200
	MaxIDBytes        = names.TextBytes
)

// Namespace prefixes every subject, stream and key.
type Namespace string

// ParseNamespace checks a namespace. Empty means the default.
func ParseNamespace(name string) (Namespace, error) {
	name = cmp.Or(name, DefaultNamespace)
	return Namespace(name), CheckName("namespace", name)
}

// CheckName refuses a name that cannot be a subject's token. what is "graph", "queue" and so on.
func CheckName(what, name string) error {
	if !names.Valid(name) {
		return fmt.Errorf("bad %s name %.140q: %s", what, name, names.Rule)
	}
	return nil
}

// CheckID refuses a job id that is empty, too long or not printable.
func CheckID(id string) error { return names.CheckText("job id", id) }

// IDToken stands for a job id in a subject, where dots, spaces and wildcards have meaning.
func IDToken(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:12])
}

// JobsStream is the work queue's name.
func (n Namespace) JobsStream() string { return strings.ToUpper(string(n)) + "_JOBS" }

// DeadStream is the dead-letter stream's name.
func (n Namespace) DeadStream() string { return strings.ToUpper(string(n)) + "_DEAD" }

// Job is the subject of a lane's jobs of one graph. Either may be "*".
func (n Namespace) Job(lane Lane, graph string) string {
	return string(n) + ".jobs." + string(lane) + "." + graph
}

// Dead is the subject of a job's dead letter. Any part may be "*".
func (n Namespace) Dead(queue, graph, idToken string) string {
	return string(n) + ".dead." + queue + "." + graph + "." + idToken
}

// Event is the subject of a job's events. Any part may be "*".
func (n Namespace) Event(graph, idToken, kind string) string {
	return string(n) + ".events." + graph + "." + idToken + "." + kind
}

// API is the subject of a request about a job: "get", "cancel" or "resume".
func (n Namespace) API(verb string) string { return string(n) + ".api.job." + verb }

// TaskAPI is the subject of a taker's request: "take", "beat" or "finish".
func (n Namespace) TaskAPI(verb string) string { return string(n) + ".api.task." + verb }

// TaskNotice tells whoever waits for a task of a name that one is ready.
func (n Namespace) TaskNotice(name string) string { return string(n) + ".control.task." + name }

// IsInbox reports whether an answer may go to a subject. NATS does not hold a reply subject to its sender's
// permissions, so a producer could otherwise publish with a worker's. A server puts _R_ in place of another account's inbox.
func (n Namespace) IsInbox(subject string) bool {
	root, _, _ := strings.Cut(subject, ".")
	inbox := root == "_INBOX" || strings.HasPrefix(root, "_INBOX_") || root == "_R_" || strings.HasPrefix(subject, string(n)+".results.")
	literal := !strings.ContainsAny(subject, "*>") && !strings.Contains(subject+".", "..") &&
		!strings.ContainsFunc(subject, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return inbox && literal && len(subject) <= 256
}

// CancelNotice tells every worker the id of a job that was cancelled.
func (n Namespace) CancelNotice() string { return string(n) + ".control.cancel" }

// WatchNotice asks every worker for a job's node events, for the next WatchFor.
// The body is the job's id, or empty for all jobs.
func (n Namespace) WatchNotice() string { return string(n) + ".control.watch" }
