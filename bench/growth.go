package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cairn/cairn/jobs"
)

// growthMeasurements run one job of a graph file at two sizes. Ten times the work should cost ten times as much.
func growthMeasurements() (all []measurement) {
	for _, times := range []int{1, 10} {
		all = append(all,
			grow("items at 1/s", "throttled", work{N: 2 * times}, 0),
			grow("items that sleep a second more each", "sleepers", work{N: 4 * times}, 0),
			grow("keyed items, one at a time, 2 ms from Redis", "items-in-turn", work{50 * times, "ok"}, 2*time.Millisecond),
			grow("keyed items, 100 at a time, 2 ms from Redis", "items", work{50 * times, "ok"}, 2*time.Millisecond),
			grow("keyed items that each get a 503", "items", work{1000 * times, "503"}, 0),
			grow("steps that grow a list in an object", "nested", work{N: 90 * times}, 0),
			grow("polls with a sleep between", "poll", work{N: 10 * times}, 0),
			grow("unread replies of 1 MB", "unread", work{N: 20 * times}, 0),
		)
	}
	return all
}

// work is the input of those graphs.
type work struct {
	N    int    `json:"n"`
	Path string `json:"path,omitempty"`
}

// startProvider serves a JSON string of as many bytes as the path says. At /rows it serves
// 5 MB of small objects, and at /503 it refuses each key once.
func (r *rig) startProvider() string {
	var refused sync.Map
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		path := request.URL.Path[1:]
		size, _ := strconv.Atoi(path) // 0 for a word
		body := strconv.Quote(strings.Repeat("x", size))
		if path == "rows" {
			const row = `{"id":1234567,"name":"a product","price":19.99}`
			body = "[" + strings.Repeat(row+",", 5_000_000/len(row)) + row + "]"
		} else if _, again := refused.LoadOrStore(request.Header.Get("Idempotency-Key"), true); path == "503" && !again {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body)
	}))
	r.atEnd(provider.Close)
	return provider.URL
}

// stockCairn is a stock worker at its default concurrency, once it has run a first job.
func stockCairn(ctx context.Context, r *rig, graph string, latency time.Duration, env ...string) (*cairn, error) {
	c, err := newCairn(ctx, r, graph)
	if err != nil {
		return nil, err
	}
	c.stock, c.flags = true, []string{"--graphs", "graphs/steps3.yaml", "--concurrency", defaultConcurrency}
	if latency > 0 {
		address, err := r.startDelay(r.redis.Options().Addr, latency)
		if c.flags = append(c.flags, "--redis", "redis://"+address); err != nil {
			return nil, err
		}
	}
	cmd := c.command()
	cmd.Env = append(append(cmd.Env, "PROVIDER="+r.startProvider()), env...)
	if err := c.launch(cmd); err != nil {
		return nil, err
	}
	if err := c.enqueue(ctx, "steps3", 1); err != nil {
		return nil, err
	}
	return c, c.drained(ctx, 1)
}

func grow(name, graph string, w work, latency time.Duration) measurement {
	return measurement{fmt.Sprint(w.N, " ", name), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := stockCairn(ctx, r, graph, latency)
		if err != nil {
			return nil, err
		}
		before, err := c.gauges(ctx)
		if err != nil {
			return nil, err
		}
		if _, err := c.runOne(ctx, graph, w); err != nil {
			return nil, err
		}
		after, err := c.gauges(ctx)
		for i := range after {
			after[i].value -= before[i].value
		}
		return after, err
	}}
}

func (c *cairn) gauges(ctx context.Context) ([]figure, error) {
	cpu, err := c.worker.cpu()
	figures := []figure{{float64(time.Now().UnixMicro()) / 1e6, "s"}, {cpu.Seconds() * 1000, "ms of the worker's CPU"}}
	for _, gauge := range [][2]string{
		{"total_net_input_bytes", "KB sent to Redis"}, {"total_net_output_bytes", "KB read from Redis"}, {"used_memory_peak", "KB more in Redis at the peak"},
	} {
		if err != nil {
			return nil, err
		}
		var bytes float64
		bytes, err = c.redisInfo(ctx, gauge[0])
		figures = append(figures, figure{bytes / 1000, gauge[1]})
	}
	return figures, err
}

// largeReplies gives a worker the memory that the Kubernetes manifest allows.
func largeReplies(name, path string, n int) measurement {
	return measurement{fmt.Sprint(n, " ", name), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := stockCairn(ctx, r, "large", 0, "GOMEMLIMIT=460MiB")
		if err != nil {
			return nil, err
		}
		requests := make([]jobs.Request, n)
		for i := range requests {
			requests[i].Input = work{Path: path}
		}
		perSecond, err := timed(n, func() error {
			if _, err := c.client.EnqueueAll(ctx, "large", requests); err != nil {
				return err
			}
			return c.drained(ctx, n+1)
		})
		if err != nil {
			return nil, err
		}
		peak, err := c.worker.peakMemory()
		return []figure{{peak, "MB at the peak"}, perSecond}, err
	}}
}

// idleQueues counts what workers with nothing to do ask of Redis, with the commands inside scripts.
func idleQueues(workers, queues int) measurement {
	const watch = 10 * time.Second
	return measurement{fmt.Sprintf("%d idle workers with %d queues", workers, queues), func(ctx context.Context, r *rig) ([]figure, error) {
		c, err := warmCairn(ctx, r)
		if err != nil {
			return nil, err
		}
		c.worker.stop(syscall.SIGKILL)
		for i := range queues {
			c.flags = append(c.flags, "--queue", "q"+strconv.Itoa(i))
		}
		for range workers {
			if err := c.start(ctx); err != nil {
				return nil, err
			}
		}
		if err := sleep(ctx, watch/2); err != nil {
			return nil, err
		}
		commands, err := growth(func() (float64, error) { return r.redisInfo(ctx, "total_commands_processed") }, func() error { return sleep(ctx, watch) })
		return []figure{{commands / watch.Seconds(), "commands a second"}}, err
	}}
}
