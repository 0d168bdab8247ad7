package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/jsonx"
)

const (
	headerKey = "Cairn-Key"
	// As for a job's id, this one has a key or an id with a space at either end.
	escapedSuffix  = "-Escaped"
	headerSignalID = "Cairn-Signal-Id"

	// SignalConsumer is the one consumer of the signal stream.
	SignalConsumer = "mail"
	// SignalBatch is the most signals that are on their way to Redis at once.
	SignalBatch = 256
)

// SignalsStream is the name of the stream that signals pass through.
func (n Namespace) SignalsStream() string { return strings.ToUpper(string(n)) + "_SIGNALS" }

// Signal is the subject of the signals of a name, which may be "*".
func (n Namespace) Signal(name string) string { return string(n) + ".signals." + name }

// Signal is a signal's message.
type Signal struct {
	Name, Key, ID string
	Data          json.RawMessage
}

// Check refuses a signal that no wait could take.
func (s Signal) Check() error {
	err := cmp.Or(CheckName("signal", s.Name), names.CheckText("signal key", s.Key), names.CheckText("signal id", s.ID))
	if nesting := jsonx.CheckNesting(s.Data, DefaultNesting-2); err == nil && nesting != nil { // it lies inside a node's result
		err = fmt.Errorf("the signal's data is %w", nesting)
	}
	return err
}

// Message builds the message. It sets no Nats-Msg-Id, since the stream would drop another mailbox's signal with the same id.
func (s Signal) Message(n Namespace) *nats.Msg {
	h := nats.Header{}
	for name, value := range map[string]string{headerKey: s.Key, headerSignalID: s.ID} {
		if h.Set(name, value); strings.TrimSpace(value) != value {
			h.Set(name+escapedSuffix, url.PathEscape(value))
		}
	}
	return &nats.Msg{Subject: n.Signal(s.Name), Header: h, Data: s.Data}
}

// OpenSignal reads a message. Even with an error, the signal has an id.
func (n Namespace) OpenSignal(m *jetstream.RawStreamMsg) (Signal, error) {
	text := func(name string) string {
		escaped, _ := url.PathUnescape(header(m.Header, name+escapedSuffix)) // a bad one leaves the plain header
		return cmp.Or(escaped, header(m.Header, name))
	}
	derived := DerivedID(&jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: m.Sequence}, Timestamp: m.Time})
	s := Signal{
		Name: strings.TrimPrefix(m.Subject, n.Signal("")), Key: text(headerKey), Data: json.RawMessage("null"),
		ID: cmp.Or(text(headerSignalID), header(m.Header, jetstream.MsgIDHeader), derived),
	}
	if s.Key == "" {
		return s, fmt.Errorf("it has no header %s", headerKey)
	}
	if len(bytes.TrimSpace(m.Data)) > 0 {
		var err error
		if s.Data, err = jsonx.Compact(m.Data); err != nil {
			return s, errors.New("its body is not JSON") // the parser's words may quote it
		}
	}
	return s, s.Check()
}

// EnsureSignals creates the signal stream if it is missing. Left to itself, that follows the job stream in its copies and its limit on a message.
func (n Namespace) EnsureSignals(ctx context.Context, js jetstream.JetStream, o StreamOptions) error {
	_, err := js.Stream(ctx, n.SignalsStream())
	config := jetstream.StreamConfig{
		Name: n.SignalsStream(), Description: "Cairn signals", Subjects: []string{n.Signal("*")},
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, Storage: jetstream.FileStorage,
		MaxMsgSize: int32(cmp.Or(o.InputBytes, DefaultInputBytes) + HeaderRoom), Replicas: o.Replicas, MaxBytes: o.MaxBytes,
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if jobs, err := js.Stream(ctx, n.JobsStream()); err == nil {
			like := jobs.CachedInfo().Config
			config.Replicas, config.MaxMsgSize = cmp.Or(o.Replicas, like.Replicas), max(like.MaxMsgSize, config.MaxMsgSize)
		}
		err = nil
	}
	if err == nil {
		err = n.ensureStream(ctx, js, config)
	}
	if err != nil {
		return StreamError(config.Name, WithDenial(js.Conn(), err))
	}
	return nil
}

// EnsureSignalConsumer returns the signal stream's consumer, and creates it if it is missing.
func (n Namespace) EnsureSignalConsumer(ctx context.Context, js jetstream.JetStream) (jetstream.Consumer, error) {
	consumer, err := js.Consumer(ctx, n.SignalsStream(), SignalConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		// Storing a signal twice is harmless, so the wait can be short.
		consumer, err = js.CreateConsumer(ctx, n.SignalsStream(), jetstream.ConsumerConfig{
			Durable: SignalConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: 3 * time.Second,
			MaxDeliver: -1, MaxAckPending: SignalBatch, MaxWaiting: 16384,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("the consumer of stream %s: %w", n.SignalsStream(), WithDenial(js.Conn(), err))
	}
	return consumer, nil
}
