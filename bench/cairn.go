package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/jobs"
)

const (
	jobStream = "CAIRN_JOBS"
	// concurrency is the one setting in which the workers differ from the default.
	concurrency        = 1000
	defaultConcurrency = "64"
)

// cairn is a real worker program, with its log of every job on and thrown away.
type cairn struct {
	*rig
	client *jobs.Client
	graph  string
	// stock chooses the stock worker and graph files, in place of Go graphs.
	stock  bool
	flags  []string
	worker *process
}

func newCairn(ctx context.Context, r *rig, graph string) (*cairn, error) {
	if err := r.startBoth(ctx); err != nil {
		return nil, err
	}
	client, err := jobs.NewClient(r.js.Conn(), "")
	return &cairn{rig: r, client: client, graph: graph}, err
}

func cairnWith(stock bool, flags ...string) setUp {
	return func(ctx context.Context, r *rig, steps int) (contestant, error) {
		c, err := newCairn(ctx, r, "steps"+strconv.Itoa(steps))
		if err != nil {
			return nil, err
		}
		c.stock, c.flags = stock, flags
		return c, nil
	}
}

// cairnWithEffects makes a keyed effect in each step. Its call does no work either.
func cairnWithEffects(ctx context.Context, r *rig, steps int) (contestant, error) {
	return newCairn(ctx, r, "effects"+strconv.Itoa(steps))
}

func cairnWithReplica(ctx context.Context, r *rig, steps int) (contestant, error) {
	c, err := cairnWith(false)(ctx, r, steps)
	if err != nil {
		return nil, err
	}
	return c, r.startReplica(ctx)
}

func (c *cairn) load(ctx context.Context, n int) error { return c.enqueue(ctx, c.graph, n) }

func (c *cairn) enqueue(ctx context.Context, graph string, n int) error {
	for sent := 0; sent < n; {
		requests := make([]jobs.Request, min(n-sent, 100_000))
		for i := range requests {
			requests[i] = jobs.Request{Input: input{sent + i}}
		}
		if _, err := c.client.EnqueueAll(ctx, graph, requests); err != nil {
			return err
		}
		sent += len(requests)
	}
	return nil
}

// command is a worker that has not started. Later flags override earlier ones.
func (c *cairn) command(flags ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.dir, "goworker"))
	if c.stock {
		cmd = exec.Command(filepath.Join(c.dir, "worker"), "--graphs", filepath.Join("graphs", c.graph+".yaml"))
	}
	cmd.Args = append(cmd.Args, "--nats", c.natsURL, "--redis", "redis://"+c.redis.Options().Addr, "--concurrency", strconv.Itoa(concurrency))
	cmd.Args = append(append(cmd.Args, c.flags...), flags...)
	cmd.Env = append(os.Environ(), "CPU_PROFILE="+c.profile, "GRAPH="+c.graph)
	return cmd
}

func (c *cairn) start(context.Context) error { return c.launch(c.command()) }

func (c *cairn) launch(cmd *exec.Cmd) (err error) {
	end := syscall.SIGKILL
	if c.profile != "" {
		end = syscall.SIGTERM
	}
	c.worker, err = c.rig.start(cmd, end)
	return err
}

func (c *cairn) drained(ctx context.Context, n int) error { return c.drainedTo(ctx, 0, n) }

// drainedTo waits until only so many messages are left, and checks that the other jobs succeeded.
func (c *cairn) drainedTo(ctx context.Context, left, succeeded int) error {
	if err := c.untilStreamHolds(ctx, jobStream, left); err != nil {
		return err
	}
	got, err := c.count(ctx, jobs.Succeeded)
	if err == nil && got != succeeded {
		err = fmt.Errorf("%d jobs succeeded, not %d", got, succeeded)
	}
	return err
}

// count reads the indexes directly, which is quick enough to do inside a timed run.
func (c *cairn) count(ctx context.Context, status jobs.Status) (int, error) {
	index := "index"
	if status == jobs.Succeeded {
		index = "finished"
	}
	total, pipe := 0, c.redis.Pipeline()
	for shard := range 16 {
		pipe.ZCard(ctx, fmt.Sprintf("cairn:{%d}:%s:default:%s", shard, index, status))
	}
	counts, err := pipe.Exec(ctx)
	for _, count := range counts {
		total += int(count.(*redis.IntCmd).Val())
	}
	return total, err
}

func (c *cairn) untilCount(ctx context.Context, status jobs.Status, want int) error {
	return until(ctx, func() (bool, error) {
		n, err := c.count(ctx, status)
		return n == want, err
	})
}

func (c *cairn) roundTrip(ctx context.Context) error {
	_, err := c.runOne(ctx, c.graph, input{})
	return err
}

// runOne enqueues as a producer in any language would, and returns the job's output.
func (c *cairn) runOne(ctx context.Context, graph string, input any) (json.RawMessage, error) {
	reply, err := c.publishAndAwait(ctx, "cairn.jobs.default."+graph, input)
	if err != nil {
		return nil, err
	}
	var record jobs.Record
	if err := json.Unmarshal(reply, &record); err != nil {
		return nil, err
	}
	if record.Status != jobs.Succeeded {
		return nil, &jobs.StatusError{Record: record}
	}
	return record.Output, nil
}

const (
	idHeader    = "Cairn-Job-Id"
	replyHeader = "Cairn-Reply-To"
)

func jobMessage(subject string, input any) (*nats.Msg, error) {
	data, err := json.Marshal(input)
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{idHeader: {rand.Text()}}}, err
}

func (r *rig) publishAndAwait(ctx context.Context, subject string, input any) ([]byte, error) {
	msg, err := jobMessage(subject, input)
	if err != nil {
		return nil, err
	}
	inbox, err := r.js.Conn().SubscribeSync(nats.NewInbox())
	if err != nil {
		return nil, err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	msg.Header.Set(replyHeader, inbox.Subject)
	if _, err := r.js.PublishMsg(ctx, msg); err != nil {
		return nil, err
	}
	reply, err := inbox.NextMsgWithContext(ctx)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}
