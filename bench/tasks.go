package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cairn/cairn/jobs"
)

func taskMeasurements() []measurement {
	return []measurement{
		rate("no-op tasks, 64 at once", withTakers(64), 1, 20_000), rate("no-op tasks, one at a time", withTakers(1), 1, 5_000),
		latency("one task, on idle servers", withTakers(1)),
	}
}

// tasked is the stock worker on a graph of one task, with `cairn serve` and takers over HTTP that return at once.
type tasked struct {
	*cairn
	takers int
	api    string
	client http.Client
}

func withTakers(takers int) setUp {
	return func(ctx context.Context, r *rig, _ int) (contestant, error) {
		c, err := newCairn(ctx, r, "task")
		if err != nil {
			return nil, err
		}
		c.stock = true
		return &tasked{cairn: c, takers: takers, client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: takers}}}, nil
	}
}

func (t *tasked) start(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	t.api = "http://127.0.0.1:" + port + "/api/v1/tasks/"
	serve := exec.Command(filepath.Join(t.dir, "cairn"), "serve", "--listen", "127.0.0.1:"+port, "--nats", t.natsURL, "--redis", "redis://"+t.redis.Options().Addr)
	if _, err := t.rig.start(serve, syscall.SIGKILL); err != nil {
		return err
	} else if err := until(ctx, func() (bool, error) {
		return t.post(ctx, "take", `{"name": "noop", "wait": "0s"}`, new(any)) == nil, nil
	}); err != nil {
		return err
	}
	taking, stop := context.WithCancel(ctx)
	t.atEnd(stop)
	for range t.takers {
		go t.take(taking)
	}
	return t.cairn.start(ctx)
}

func (t *tasked) drained(ctx context.Context, n int) error {
	return t.untilCount(ctx, jobs.Succeeded, n)
}

// take ends at its first error, which stalls the measurement.
func (t *tasked) take(ctx context.Context) {
	for err := error(nil); err == nil; {
		var got struct{ Items []struct{ Token string } }
		if err = t.post(ctx, "take", `{"name": "noop"}`, &got); len(got.Items) > 0 {
			err = t.post(ctx, "finish", fmt.Sprintf(`{"token": %q, "result": null}`, got.Items[0].Token), new(any))
		}
	}
}

func (t *tasked) post(ctx context.Context, verb, body string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.api+verb, strings.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s %s: %w", verb, reply.Status, text, err)
	}
	return json.Unmarshal(text, into)
}
