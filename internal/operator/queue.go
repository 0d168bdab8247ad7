package operator

import (
	"cmp"
	"context"
	"errors"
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
	// ReadyHigh and ReadyLow are among the ready, and InLine, which wait for earlier jobs of their keys, among the waiting.
	ReadyHigh int64 `json:"ready_high"`
	ReadyLow  int64 `json:"ready_low"`
	InLine    int64 `json:"in_line"`
	// BlockedLines counts those that a dead job holds.
	BlockedLines int64 `json:"blocked_lines"`
	// BacklogBytes is the size of the admitted jobs that have not begun, in the priority that has the most.
	BacklogBytes int64 `json:"backlog_bytes"`
	// Demand is the jobs that a worker could be busy with now: ready, running or
	// due. It is right with no worker alive, and a paused queue has only its running jobs.
	Demand int64 `json:"demand"`
	// OldestReady is when the oldest job that no worker has begun was enqueued.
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
	consumers map[wire.Lane]*jetstream.ConsumerInfo
	messages  map[wire.Lane]map[string]uint64 // by graph
	workers   []store.Presence
	backlogs  store.Backlogs
}

func (c *Client) survey(ctx context.Context) (survey, error) {
	s := survey{consumers: map[wire.Lane]*jetstream.ConsumerInfo{}, messages: map[wire.Lane]map[string]uint64{}}
	var err error
	if s.workers, err = c.Store.Workers(ctx); err != nil {
		return s, err
	} else if s.backlogs, err = c.Store.Backlogs(ctx); err != nil {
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
		lane, graph := wire.Lane(tokens[len(tokens)-2]), tokens[len(tokens)-1]
		if s.messages[lane] == nil {
			s.messages[lane] = map[string]uint64{}
		}
		s.messages[lane][graph] = count
	}
	consumers := stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		s.consumers[wire.Lane(consumer.Name)] = consumer
	}
	return s, consumers.Err()
}

func (s survey) queues() []string {
	var names []string
	for _, lane := range slices.Concat(slices.Collect(maps.Keys(s.consumers)), slices.Collect(maps.Keys(s.messages)), slices.Collect(maps.Keys(s.backlogs))) {
		names = append(names, lane.Queue())
	}
	for _, w := range s.workers {
		names = append(names, w.Queues...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Queues names every queue that has a consumer, a message, a ticket or a worker.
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
		if all[i] = s.stats(queue, counts); all[i].Ready > 0 && s.stream != nil {
			all[i].OldestReady = c.oldestReady(ctx, s, queue)
		}
	}
	return all, nil
}

// oldestReady passes over errors: a job may have been fetched since, and then there is no age to give.
func (c *Client) oldestReady(ctx context.Context, s survey, queue string) (oldest time.Time) {
	note := func(at time.Time) {
		if oldest.IsZero() || !at.IsZero() && at.Before(oldest) {
			oldest = at
		}
	}
	for _, lane := range wire.Lanes(queue) {
		if s.backlogs[lane].Ready > 0 {
			at, _ := c.Store.OldestReady(ctx, lane)
			note(at)
		}
		next := uint64(1)
		if consumer := s.consumers[lane]; consumer != nil {
			next += consumer.Delivered.Stream
		}
		if len(s.messages[lane]) == 0 {
			continue
		}
		if m, err := s.stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(c.Namespace.Job(lane, "*"))); err == nil {
			note(m.Time)
		}
	}
	return oldest
}

func (s survey) stats(queue string, counts store.Counts) QueueStats {
	q := QueueStats{Queue: queue, Running: counts.Running, Paused: counts.Paused, Dead: counts.Dead, MissingGraphs: []string{}}
	var messages, unfetched, tickets int64
	graphs := map[string]uint64{}
	for _, lane := range append(wire.Lanes(queue), wire.ClosingLane(queue)) {
		var stored int64
		for graph, count := range s.messages[lane] {
			stored, graphs[graph] = stored+int64(count), count
		}
		pending, b := stored, s.backlogs[lane]
		if consumer := s.consumers[lane]; consumer != nil {
			pending = int64(consumer.NumPending)
		}
		messages, unfetched, tickets = messages+stored, unfetched+pending, tickets+b.Pending+b.Ready
		q.InLine, q.BlockedLines, q.BacklogBytes = q.InLine+b.Lined, q.BlockedLines+b.Blocked, max(q.BacklogBytes, b.Bytes+b.PendingBytes)
		if ready := pending + b.Pending + b.Ready; lane.Priority() == wire.High {
			q.ReadyHigh = ready
		} else if lane.Priority() == wire.Low {
			q.ReadyLow = ready
		}
	}
	// Each running or waiting job has one message at most. The other messages are ready: never
	// fetched, handed back, or fetched by a worker that died before it claimed them.
	// A queued job in Redis is among them or the tickets too, unless it waits in a line or its message was lost.
	q.Ready = max(max(messages-counts.Running-counts.Waiting-counts.Ending, unfetched-counts.Ending, 0)+tickets, counts.Queued-q.InLine)
	// Until its first turn, the job of a ticket that is ready has the status waiting.
	q.Waiting = max(counts.Waiting-max(tickets-counts.Queued-counts.Ending, 0), q.InLine)
	if consumer := s.consumers[wire.Lane(queue)]; consumer != nil {
		q.HasConsumer, q.QueuePaused = true, consumer.Paused
	}
	q.Demand = q.Running
	if !q.QueuePaused {
		q.Demand += q.Ready + counts.Due + counts.Ending
	}

	for _, w := range s.workers {
		if slices.Contains(w.Queues, queue) {
			q.Workers++
			maps.DeleteFunc(graphs, func(graph string, _ uint64) bool { return w.Graphs[graph] != nil })
		}
	}
	q.MissingGraphs = append(q.MissingGraphs, slices.Sorted(maps.Keys(graphs))...)
	return q
}
