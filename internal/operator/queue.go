package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// QueueStats is one queue at one moment.
type QueueStats struct {
	Queue string `json:"queue"`
	// QueuePaused is the operator's switch. Paused counts jobs that wait for an answer.
	QueuePaused bool  `json:"queue_paused"`
	Ready       int64 `json:"ready"`
	Running     int64 `json:"running"`
	Waiting     int64 `json:"waiting"`
	Paused      int64 `json:"paused"`
	Dead        int64 `json:"dead"`
	// Demand is the jobs that a worker could be busy with now: ready, running or
	// due. It is right with no worker alive, and a paused queue has only its running jobs.
	Demand int64 `json:"demand"`
	// OldestReady is when the oldest job that no worker has fetched was enqueued.
	OldestReady time.Time `json:"oldest_ready,omitzero"`
	Workers     int       `json:"workers"`
	// MissingGraphs have jobs here, and no live worker of this queue has them.
	MissingGraphs []string `json:"missing_graphs"`
	// HasConsumer tells a queue that was set up from a name that only a producer has used.
	HasConsumer bool `json:"-"`
}

// survey is what NATS and the workers say about all queues.
type survey struct {
	stream    jetstream.Stream // nil before the first job or worker
	consumers map[string]*jetstream.ConsumerInfo
	messages  map[string]map[string]uint64 // by queue and graph
	workers   []store.Presence
}

func (c *Client) survey(ctx context.Context) (survey, error) {
	s := survey{consumers: map[string]*jetstream.ConsumerInfo{}, messages: map[string]map[string]uint64{}}
	var err error
	if s.workers, err = c.Store.Workers(ctx); err != nil {
		return s, err
	}
	stream, err := c.JS.Stream(ctx, c.Namespace.JobsStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s, nil
	}
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = stream.Info(ctx, jetstream.WithSubjectFilter(c.Namespace.Job("*", "*")))
	}
	if err != nil {
		return s, wire.StreamError(c.Namespace.JobsStream(), err)
	}
	s.stream = stream
	for subject, count := range info.State.Subjects {
		tokens := strings.Split(subject, ".")
		queue, graph := tokens[len(tokens)-2], tokens[len(tokens)-1]
		if s.messages[queue] == nil {
			s.messages[queue] = map[string]uint64{}
		}
		s.messages[queue][graph] = count
	}
	consumers := stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		s.consumers[consumer.Name] = consumer
	}
	return s, consumers.Err()
}

func (s survey) queues() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.consumers)), maps.Keys(s.messages))
	for _, w := range s.workers {
		names = append(names, w.Queues...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Queues names every queue that has a consumer, a message or a worker.
func (c *Client) Queues(ctx context.Context) ([]string, error) {
	s, err := c.survey(ctx)
	return s.queues(), err
}

// CountUnlisted counts the dead jobs of all queues that have no dead letter.
func (c *Client) CountUnlisted(ctx context.Context) (count int, err error) {
	queues, err := c.Queues(ctx)
	for _, queue := range queues {
		ids, failed := c.Unlisted(ctx, queue)
		count, err = count+len(ids), cmp.Or(err, failed)
	}
	return count, err
}

// Stats describes the named queues, or all if none is named.
func (c *Client) Stats(ctx context.Context, queues ...string) ([]QueueStats, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	if len(queues) == 0 {
		queues = s.queues()
	}
	all := make([]QueueStats, len(queues))
	for i, queue := range queues {
		counts, err := c.Store.Count(ctx, queue)
		if err != nil {
			return nil, err
		}
		all[i] = s.stats(queue, counts)
		if all[i].Ready == 0 || s.stream == nil {
			continue
		}
		next := uint64(1)
		if consumer := s.consumers[queue]; consumer != nil {
			next += consumer.Delivered.Stream
		}
		// It may have been fetched since, and then there is no age to give.
		if oldest, err := s.stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(c.Namespace.Job(queue, "*"))); err == nil {
			all[i].OldestReady = oldest.Time
		}
	}
	return all, nil
}

func (s survey) stats(queue string, counts store.Counts) QueueStats {
	q := QueueStats{
		Queue: queue, Running: counts.Running, Waiting: counts.Waiting, Paused: counts.Paused, Dead: counts.Dead,
		MissingGraphs: []string{},
	}
	var messages int64
	for _, count := range s.messages[queue] {
		messages += int64(count)
	}
	// Each running or waiting job has one message. The other messages are ready: never
	// fetched, handed back, or fetched by a worker that died before it claimed them.
	// A queued job in Redis is among them too, unless its message was lost.
	q.Ready = max(messages-counts.Running-counts.Waiting-counts.Ending, counts.Queued)
	if consumer := s.consumers[queue]; consumer != nil {
		q.HasConsumer = true
		q.Ready, q.QueuePaused = max(q.Ready, int64(consumer.NumPending)-counts.Ending), consumer.Paused
	}
	q.Demand = q.Running
	if !q.QueuePaused {
		q.Demand += q.Ready + counts.Due + counts.Ending
	}

	served := map[string]bool{}
	for _, w := range s.workers {
		if slices.Contains(w.Queues, queue) {
			q.Workers++
			for graph := range w.Graphs {
				served[graph] = true
			}
		}
	}
	for _, graph := range slices.Sorted(maps.Keys(s.messages[queue])) {
		if !served[graph] {
			q.MissingGraphs = append(q.MissingGraphs, graph)
		}
	}
	return q
}

// PauseQueue stops deliveries until ResumeQueue. Running jobs go on until they
// next wait. A queue can be paused before its first job or worker.
func (c *Client) PauseQueue(ctx context.Context, queue string) error {
	if err := wire.CheckName("queue", queue); err != nil {
		return badArgument(err.Error())
	}
	if err := c.Namespace.EnsureStreams(ctx, c.JS, wire.StreamOptions{}); err != nil {
		return err
	}
	if _, err := c.Namespace.EnsureConsumer(ctx, c.JS, queue, 0); err != nil {
		return err
	}
	// JetStream's pause needs an end.
	if _, err := c.JS.PauseConsumer(ctx, c.Namespace.JobsStream(), queue, time.Now().AddDate(100, 0, 0)); err != nil {
		return fmt.Errorf("pausing queue %q, which needs NATS 2.11 or later: %w", queue, err)
	}
	return nil
}

// ResumeQueue lets a paused queue deliver again.
func (c *Client) ResumeQueue(ctx context.Context, queue string) error {
	if err := wire.CheckName("queue", queue); err != nil {
		return badArgument(err.Error())
	}
	_, err := c.JS.ResumeConsumer(ctx, c.Namespace.JobsStream(), queue)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return Refuse("there is no queue %q; `cairn queue stats` lists them", queue)
	}
	return err
}
