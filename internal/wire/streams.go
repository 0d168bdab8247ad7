package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// HeaderRoom is what the job stream allows for headers, beside the input.
const HeaderRoom = 2 << 10

// StreamOptions apply when a stream is created.
type StreamOptions struct {
	Replicas   int   // default 3 in a cluster, and otherwise 1
	MaxBytes   int64 // default none, or a share of the account's storage if that requires a limit
	InputBytes int   // default DefaultInputBytes
}

// InputLimit asks for the largest input that the job stream takes, which an operator may have raised.
// It is 0 if the stream is missing, cannot be reached or does not tell.
func (n Namespace) InputLimit(ctx context.Context, js jetstream.JetStream) int {
	stream, err := js.Stream(ctx, n.JobsStream())
	if err != nil {
		return 0
	}
	return max(int(stream.CachedInfo().Config.MaxMsgSize)-HeaderRoom, 0)
}

// EnsureStreams creates the streams that are missing. It never changes one that
// exists, whose settings are its operator's.
func (n Namespace) EnsureStreams(ctx context.Context, js jetstream.JetStream, o StreamOptions) error {
	// DiscardNew and no MaxAge: a full stream refuses a message, and never drops one.
	jobs := jetstream.StreamConfig{
		Name: n.JobsStream(), Description: "Cairn jobs", Subjects: []string{n.Job("*", "*")},
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage,
		MaxMsgSize: int32(cmp.Or(o.InputBytes, DefaultInputBytes) + HeaderRoom), Replicas: o.Replicas, MaxBytes: o.MaxBytes,
	}
	dead := jetstream.StreamConfig{
		Name: n.DeadStream(), Description: "Cairn dead letters", Subjects: []string{n.Dead("*", "*", "*")},
		Retention: jetstream.LimitsPolicy, Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage,
		Replicas: o.Replicas, MaxBytes: o.MaxBytes,
	}
	// The dead-letter stream first, so that whoever finds the job stream can rely on both.
	for _, config := range []jetstream.StreamConfig{dead, jobs} {
		if err := n.ensureStream(ctx, js, config); err != nil {
			return StreamError(config.Name, WithDenial(js.Conn(), err))
		}
	}
	return nil
}

// StreamError names the stream in an error of JetStream's API, and explains the
// silence that is all a server without JetStream gives.
func StreamError(stream string, err error) error {
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("stream %s: JetStream does not answer (%w); start nats-server with -js, or enable it for this account; "+
			"behind a leaf node, check that --nats-domain is its hub's", stream, err)
	}
	if codeOf(err) == codeNoLeader {
		return fmt.Errorf("stream %s: the cluster has no leader (%w); most of its servers must be up, and all of them the first time", stream, err)
	}
	return fmt.Errorf("stream %s: %w", stream, err)
}

// ErrForeignStream means that a stream has Cairn's name but not its subjects.
var ErrForeignStream = errors.New("it exists with other subjects")

func (n Namespace) ensureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) error {
	stream, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return createStream(ctx, js, config)
	}
	if err != nil {
		return err
	}
	ours := func(subject string) bool { return strings.HasPrefix(subject, string(n)+".") }
	if subjects := stream.CachedInfo().Config.Subjects; !slices.ContainsFunc(subjects, ours) {
		return fmt.Errorf("%w (%q, not %q); choose another namespace", ErrForeignStream, subjects, config.Subjects)
	}
	return nil
}

// PullLimit is the most messages, up to a number, that one pull may ask of a consumer.
func PullLimit(consumer jetstream.Consumer, wanted int) int {
	return min(wanted, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, wanted))
}

// ackWaitMark records the AckWait that Cairn set, to tell it from an operator's own.
const ackWaitMark = "cairn.ack_wait"

// PauseFresh is how long a worker that takes tickets goes by its last reading of their queue's pause.
const PauseFresh = 100 * time.Millisecond

// pausedUntil returns the end of a queue's pause, or nil. A lane that is created during one must share it.
func (n Namespace) pausedUntil(ctx context.Context, js jetstream.JetStream, lane Lane) *time.Time {
	if lane.Priority() == "" {
		return nil
	}
	normal, err := js.Consumer(ctx, n.JobsStream(), lane.Queue())
	if err != nil || !normal.CachedInfo().Paused {
		return nil
	}
	return normal.CachedInfo().Config.PauseUntil
}

// EnsureConsumer returns the lane's durable consumer, and creates it if it is
// missing. A lease other than zero becomes its AckWait, unless an operator set that.
func (n Namespace) EnsureConsumer(ctx context.Context, js jetstream.JetStream, lane Lane, lease time.Duration) (jetstream.Consumer, error) {
	queue := string(lane)
	consumer, err := js.Consumer(ctx, n.JobsStream(), queue)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		ackWait := cmp.Or(lease, 15*time.Second)
		consumer, err = js.CreateConsumer(ctx, n.JobsStream(), jetstream.ConsumerConfig{
			Durable: queue, FilterSubject: n.Job(lane, "*"), AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, PauseUntil: n.pausedUntil(ctx, js, lane),
			// A job that waits keeps its place among the pending, and is delivered any number of times.
			MaxDeliver: -1, MaxAckPending: -1,
			MaxWaiting: 16384, // one pull for each worker; it cannot be raised later
			Metadata:   map[string]string{ackWaitMark: ackWait.String()},
		})
		if errors.Is(err, jetstream.ErrConsumerExists) {
			consumer, err = js.Consumer(ctx, n.JobsStream(), queue)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the consumer of queue %q: %w", queue, WithDenial(js.Conn(), err))
	}
	config := consumer.CachedInfo().Config
	if lease == 0 || config.AckWait == lease || config.Metadata[ackWaitMark] != config.AckWait.String() {
		return consumer, nil
	}
	config.AckWait, config.Metadata[ackWaitMark] = lease, lease.String()
	if consumer, err = js.UpdateConsumer(ctx, n.JobsStream(), config); err != nil {
		return nil, fmt.Errorf("the consumer of queue %q: %w", queue, err)
	}
	return consumer, nil
}
