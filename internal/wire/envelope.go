package wire

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/base/label"
)

const (
	headerID = "Cairn-Job-Id"
	// NATS trims spaces from the ends of a header, so such an id travels percent-encoded too.
	headerEscapedID   = "Cairn-Job-Id-Escaped"
	headerNotBefore   = "Cairn-Not-Before"
	headerDeadline    = "Cairn-Deadline"
	headerReplyTo     = "Cairn-Reply-To"
	headerGeneration  = "Cairn-Generation"
	headerVersion     = "Cairn-Version"
	headerLabels      = "Cairn-Labels"
	headerParent      = "Cairn-Parent" // percent-encoded
	headerOrigin      = "Cairn-Origin"
	headerSchedule    = "Cairn-Schedule" // percent-encoded
	headerScheduledAt = "Cairn-Scheduled-At"
	headerTrace       = "traceparent"

	// WatchFor is how long a watch notice holds.
	WatchFor = 5 * time.Second
)

// Envelope is a job's message.
type Envelope struct {
	ID, Queue, Graph    string
	Input               []byte
	NotBefore, Deadline time.Time
	Version             int // of the graph, if the producer pins one
	Labels              map[string]string
	ReplyTo             string
	Trace               string // a W3C traceparent
	Priority            Priority
	Lineage
	Firing

	// Wake marks a message that Cairn sent for a job which Redis already holds.
	// It repeats the input, so that the job survives even the loss of Redis.
	Wake       bool
	Generation int
}

// Lineage is what the message of a child job says of the node that enqueued it.
type Lineage struct {
	Parent string
	// Origin is the same in every copy that the node has published. A wake-up has none.
	// A message that NATS has copied from another stream has one too, and no Parent, unless it has an id.
	Origin string
}

// Firing is what the message of a schedule's run says: the schedule's name, and the run's nominal time.
type Firing struct {
	Schedule    string    `json:"schedule,omitempty"`
	ScheduledAt time.Time `json:"scheduled_at,omitzero"`
}

type lineageKey struct{}

// WithLineage makes the jobs that are enqueued under the context children. It is no option, since only workers may set it.
func WithLineage(ctx context.Context, l Lineage) context.Context {
	return context.WithValue(ctx, lineageKey{}, l)
}

// LineageOf returns what WithLineage was given, or zero.
func LineageOf(ctx context.Context) Lineage {
	l, _ := ctx.Value(lineageKey{}).(Lineage)
	return l
}

// Message builds the message. It sets no Nats-Msg-Id: the stream's dedupe window
// would swallow a wake-up, a conflicting job, or an id whose retention has ended.
func (e Envelope) Message(n Namespace) *nats.Msg {
	h := nats.Header{headerID: {e.ID}}
	if strings.TrimSpace(e.ID) != e.ID {
		h.Set(headerEscapedID, url.PathEscape(e.ID))
	}
	if !e.NotBefore.IsZero() {
		h.Set(headerNotBefore, e.NotBefore.UTC().Format(time.RFC3339Nano))
	}
	if !e.Deadline.IsZero() {
		h.Set(headerDeadline, e.Deadline.UTC().Format(time.RFC3339Nano))
	}
	if e.Version != 0 {
		h.Set(headerVersion, strconv.Itoa(e.Version))
	}
	if len(e.Labels) > 0 {
		h.Set(headerLabels, label.Encode(e.Labels))
	}
	if e.ReplyTo != "" {
		h.Set(headerReplyTo, e.ReplyTo)
	}
	if e.Trace != "" {
		h.Set(headerTrace, e.Trace)
	}
	if e.Parent != "" {
		h.Set(headerParent, url.PathEscape(e.Parent))
	}
	if e.Origin != "" {
		h.Set(headerOrigin, e.Origin)
	}
	if e.Schedule != "" {
		h.Set(headerSchedule, url.PathEscape(e.Schedule))
		h.Set(headerScheduledAt, e.ScheduledAt.Format(time.RFC3339))
	}
	if e.Wake {
		h.Set(headerGeneration, strconv.Itoa(e.Generation))
	}
	return &nats.Msg{Subject: n.Job(LaneOf(e.Queue, e.Priority), e.Graph), Header: h, Data: e.Input}
}

// Open reads a message. Even with an error, the envelope has an id, a queue and
// a graph under which the message can be dead-lettered.
func (n Namespace) Open(subject string, h nats.Header, body []byte, meta *jetstream.MsgMetadata) (Envelope, error) {
	e := Envelope{Input: body}
	lane, graph, _ := strings.Cut(strings.TrimPrefix(subject, string(n)+".jobs."), ".")
	e.Queue, e.Priority, e.Graph = Lane(lane).Queue(), Lane(lane).Priority(), graph
	errGraph := CheckName("graph", e.Graph)
	if errGraph != nil {
		e.Graph = "_invalid"
	}

	escaped, _ := url.PathUnescape(header(h, headerEscapedID)) // a bad one leaves the plain header
	e.ID = cmp.Or(escaped, header(h, headerID), header(h, jetstream.MsgIDHeader))
	var errID error
	if e.ID != "" {
		errID = CheckID(e.ID)
	} else {
		e.Origin = sourceOrigin(h, e.Graph)
	}
	if e.ID == "" || errID != nil {
		e.ID = DerivedID(meta)
	}

	if trace := header(h, headerTrace); len(trace) <= 128 {
		e.Trace = trace
	}
	if parent, _ := url.PathUnescape(h.Get(headerParent)); parent != "" && CheckID(parent) == nil { // a bad one only loses the link
		e.Lineage = Lineage{parent, h.Get(headerOrigin)}
	}
	if schedule, _ := url.PathUnescape(h.Get(headerSchedule)); schedule != "" && CheckID(schedule) == nil { // likewise
		e.Schedule = schedule
		e.ScheduledAt, _ = timeHeader(h, headerScheduledAt)
	}
	if generation := h.Get(headerGeneration); generation != "" {
		e.Wake = true
		e.Generation, _ = strconv.Atoi(generation) // for people reading the stream; Redis decides
	}
	var errNotBefore, errDeadline, errVersion, errLabels, errReply error
	e.Labels, errLabels = labelsHeader(h)
	e.Version, errVersion = versionHeader(h)
	e.NotBefore, errNotBefore = timeHeader(h, headerNotBefore)
	e.Deadline, errDeadline = timeHeader(h, headerDeadline)
	e.ReplyTo, errReply = n.replyTo(header(h, headerReplyTo))
	return e, cmp.Or(errGraph, errID, errNotBefore, errDeadline, errVersion, errLabels, errReply, misspelt(h))
}

var ownHeaders = []string{headerID, headerEscapedID, headerNotBefore, headerDeadline, headerVersion, headerLabels, headerReplyTo, headerGeneration}

// misspelt refuses a header that is nearly one of Cairn's: ignoring it would run a job early,
// or twice. Other unknown ones pass, since they may be a later release's.
func misspelt(h nats.Header) error {
	for key := range h {
		if key == headerTrace || len(key) > 32 || slices.ContainsFunc(ownHeaders, func(own string) bool { return strings.EqualFold(key, own) }) {
			continue
		}
		for _, own := range ownHeaders {
			if levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(own)) <= 2 {
				return fmt.Errorf("there is no header %q; did you mean %s?", key, own)
			}
		}
	}
	return nil
}

// Stored returns when the message with an ack subject was stored, and its sequence. Both are zero for another subject.
func Stored(ackSubject string) (time.Time, uint64) {
	meta, err := (&nats.Msg{Reply: ackSubject, Sub: &nats.Subscription{}}).Metadata()
	if err != nil {
		return time.Time{}, 0
	}
	return meta.Timestamp, meta.Sequence.Stream
}

// DerivedID names a message by its place in the stream.
func DerivedID(meta *jetstream.MsgMetadata) string {
	return "msg-" + strconv.FormatUint(meta.Sequence.Stream, 10) + "-" + strconv.FormatInt(meta.Timestamp.UnixNano(), 36)
}

// header ignores case: clients differ, and a missed id would lose deduplication silently.
func header(h nats.Header, name string) string {
	for key, values := range h {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

func versionHeader(h nats.Header) (int, error) {
	text := header(h, headerVersion)
	if text == "" {
		return 0, nil
	}
	version, err := strconv.ParseInt(text, 10, 32)
	if err != nil || version < 1 {
		return 0, fmt.Errorf("header %s is %.60q; use a graph's version, which is a whole number from 1", headerVersion, text)
	}
	return int(version), nil
}

// labelsHeader reads every value, since a client may add the header once for each label.
func labelsHeader(h nats.Header) (map[string]string, error) {
	var all []string
	for key, values := range h {
		if strings.EqualFold(key, headerLabels) {
			all = append(all, values...)
		}
	}
	text := strings.Join(all, ",")
	if text == "" {
		return nil, nil
	}
	labels, err := label.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("header %s: %w", headerLabels, err)
	}
	return labels, nil
}

func timeHeader(h nats.Header, name string) (time.Time, error) {
	text := header(h, name)
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, fmt.Errorf("header %s is %.60q; use RFC 3339, like 2030-01-31T09:00:00Z", name, text)
	}
	return t, nil
}

func (n Namespace) replyTo(subject string) (string, error) {
	if subject != "" && !n.IsInbox(subject) {
		return "", fmt.Errorf("header %s is %.60q; use a plain subject under _INBOX. or %s.results.", headerReplyTo, subject, n) //nolint:staticcheck // the dot is part of the subject
	}
	return subject, nil
}
