package main

import (
	"context"
	"strconv"
	"time"

	"github.com/hibiken/asynq"
	"golang.org/x/sync/errgroup"
)

// asynqPeer has no steps, so a job is a chain of tasks, each of which carries the results so far.
type asynqPeer struct {
	*rig
	*tally
	steps  int
	client *asynq.Client
}

// One asynq server dequeues one task at a time, so its rate comes from running several.
const asynqServers = 16

func newAsynq(ctx context.Context, r *rig, steps int) (contestant, error) {
	if err := r.startRedis(ctx); err != nil {
		return nil, err
	}
	return &asynqPeer{r, newTally(), steps, asynq.NewClientFromRedisClient(r.redis)}, nil
}

func (a *asynqPeer) enqueue(ctx context.Context, step int, payload []byte) error {
	_, err := a.client.EnqueueContext(ctx, asynq.NewTask(strconv.Itoa(step), payload))
	return err
}

func (a *asynqPeer) load(ctx context.Context, jobs int) error {
	return inParallel(jobs, func(i int) error { return a.enqueue(ctx, 1, []byte(strconv.Itoa(i))) })
}

func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (a *asynqPeer) start(context.Context) error {
	servers := make([]*asynq.Server, asynqServers)
	for i := range servers {
		servers[i] = asynq.NewServer(asynq.RedisClientOpt{Addr: a.redis.Options().Addr}, asynq.Config{
			Concurrency: 64, TaskCheckInterval: 10 * time.Millisecond, LogLevel: asynq.ErrorLevel,
		})
		if err := servers[i].Start(asynq.HandlerFunc(a.handle)); err != nil {
			return err
		}
		a.atEnd(servers[i].Shutdown)
	}
	return nil
}

func (a *asynqPeer) handle(ctx context.Context, task *asynq.Task) error {
	step, err := strconv.Atoi(task.Type())
	if err != nil {
		return err
	}
	if step < a.steps {
		return a.enqueue(ctx, step+1, append(task.Payload(), stepResult...))
	}
	a.add()
	return nil
}

func (a *asynqPeer) drained(ctx context.Context, jobs int) error {
	return a.until(ctx, jobs, func() (int, error) {
		info, err := asynq.NewInspectorFromRedisClient(a.redis).GetQueueInfo("default")
		if err != nil {
			return 0, err
		}
		return (info.ProcessedTotal - info.FailedTotal) / a.steps, nil
	})
}

func (a *asynqPeer) roundTrip(ctx context.Context) error {
	if err := a.enqueue(ctx, 1, []byte("0")); err != nil {
		return err
	}
	return a.next(ctx)
}
