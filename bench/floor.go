package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
)

// floor is the least that a durable runner on these servers can do: a pull, a
// fenced claim, a fenced commit for each step and an ack, with Redis calls pipelined.
type floor struct {
	*rig
	steps int
}

const floorStream, floorSubject = "FLOOR", "floor.jobs"

func newFloor(ctx context.Context, r *rig, steps int) (contestant, error) {
	if err := r.startBoth(ctx); err != nil {
		return nil, err
	}
	return &floor{r, steps}, r.createFloorStream(ctx)
}

func (r *rig) createFloorStream(ctx context.Context) error {
	_, err := r.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: floorStream, Subjects: []string{floorSubject}, Retention: jetstream.WorkQueuePolicy,
	})
	return err
}

func (f *floor) load(ctx context.Context, jobs int) error { return f.publishBare(ctx, jobs) }

func (r *rig) publishBare(ctx context.Context, jobs int) error {
	futures := make([]jetstream.PubAckFuture, jobs)
	for i := range futures {
		msg, err := jobMessage(floorSubject, input{i})
		if err != nil {
			return err
		}
		if futures[i], err = r.js.PublishMsgAsync(msg, jetstream.WithStallWait(time.Minute)); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (f *floor) start(context.Context) error {
	cmd := exec.Command(f.self, "work-floor", f.natsURL, f.redis.Options().Addr, strconv.Itoa(f.steps))
	cmd.Stderr = os.Stderr
	_, err := f.rig.start(cmd, syscall.SIGKILL)
	return err
}

func (f *floor) drained(ctx context.Context, jobs int) error {
	if err := f.untilStreamHolds(ctx, floorStream, 0); err != nil {
		return err
	}
	stored, err := f.redis.DBSize(ctx).Result()
	if err == nil && stored != int64(jobs) {
		err = fmt.Errorf("%d jobs are stored, not %d", stored, jobs)
	}
	return err
}

func (f *floor) roundTrip(ctx context.Context) error {
	_, err := f.publishAndAwait(ctx, floorSubject, input{})
	return err
}

var (
	floorClaim = redis.NewScript(`
		local time = redis.call('TIME')
		local now = time[1] * 1000 + math.floor(time[2] / 1000)
		if (tonumber(redis.call('HGET', KEYS[1], 'until')) or 0) > now then return 0 end
		redis.call('HSET', KEYS[1], 'token', ARGV[1], 'until', now + 15000)
		return 1`)
	floorCommit = redis.NewScript(`
		if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
		redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
		return 1`)
)

// floorWorker is the floor's process.
type floorWorker struct {
	conn  *nats.Conn
	redis *redis.Client
	calls chan *floorCall
	steps int
}

type floorCall struct {
	script *redis.Script
	key    string
	args   []any
	done   chan *redis.Cmd
}

func workFloor(args []string) (err error) {
	ctx := context.Background()
	w := &floorWorker{redis: redis.NewClient(&redis.Options{Addr: args[1]}), calls: make(chan *floorCall, concurrency)}
	if w.steps, err = strconv.Atoi(args[2]); err != nil {
		return err
	}
	if w.conn, err = nats.Connect(args[0]); err != nil {
		return err
	}
	js, err := jetstream.New(w.conn)
	if err != nil {
		return err
	}
	consumer, err := js.CreateConsumer(ctx, floorStream, jetstream.ConsumerConfig{Durable: "floor", MaxAckPending: -1})
	if err != nil {
		return err
	}
	if err := errors.Join(floorClaim.Load(ctx, w.redis).Err(), floorCommit.Load(ctx, w.redis).Err()); err != nil {
		return err
	}
	go w.send(ctx)
	go w.send(ctx)
	messages, err := consumer.Messages(jetstream.PullMaxMessages(concurrency))
	if err != nil {
		return err
	}
	for slots := make(chan struct{}, concurrency); ; {
		slots <- struct{}{}
		msg, err := messages.Next()
		if err != nil {
			return err
		}
		go func() {
			if err := w.run(msg); err != nil {
				exit(err)
			}
			<-slots
		}()
	}
}

func (w *floorWorker) run(msg jetstream.Msg) error {
	key, token := "job:"+msg.Headers().Get(idHeader), rand.Text()
	if err := w.call(floorClaim, key, token); err != nil {
		return err
	}
	for step := range w.steps {
		if err := w.call(floorCommit, key, token, step, stepResult); err != nil {
			return err
		}
	}
	if err := msg.Ack(); err != nil {
		return err
	}
	if subject := msg.Headers().Get(replyHeader); subject != "" {
		return w.conn.Publish(subject, []byte(stepResult))
	}
	return nil
}

func (w *floorWorker) call(script *redis.Script, key string, args ...any) error {
	c := &floorCall{script, key, args, make(chan *redis.Cmd, 1)}
	w.calls <- c
	ok, err := (<-c.done).Bool()
	if err == nil && !ok {
		err = errors.New("fenced out of " + key)
	}
	return err
}

// send puts whatever calls are waiting into one pipeline, again and again.
func (w *floorWorker) send(ctx context.Context) {
	for first := range w.calls {
		batch := []*floorCall{first}
		for more := true; more && len(batch) < 256; {
			select {
			case c := <-w.calls:
				batch = append(batch, c)
			default:
				more = false
			}
		}
		pipe, results := w.redis.Pipeline(), make([]*redis.Cmd, len(batch))
		for i, c := range batch {
			results[i] = c.script.EvalSha(ctx, pipe, []string{c.key}, c.args...)
		}
		_, _ = pipe.Exec(ctx) // each result has its own error
		for i, c := range batch {
			c.done <- results[i]
		}
	}
}
