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

// awaited is the payload of a task whose producer wants the result. A backlog's tasks are spared storing one.
const awaited = "awaited"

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
	if string(task.Payload()) == awaited {
		if _, err := task.ResultWriter().Write([]byte(stepResult)); err != nil {
			return err
		}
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

// roundTrip polls, since asynq tells a producer nothing. Without a retention, it would delete the result with the task.
func (a *asynqPeer) roundTrip(ctx context.Context) error {
	inspector := asynq.NewInspectorFromRedisClient(a.redis)
	var task *asynq.TaskInfo
	return a.await(ctx, func() (err error) {
		task, err = a.client.EnqueueContext(ctx, asynq.NewTask(strconv.Itoa(a.steps), []byte(awaited)), asynq.Retention(time.Hour))
		return err
	}, func() (bool, error) {
		info, err := inspector.GetTaskInfo(task.Queue, task.ID)
		return err == nil && info.State == asynq.TaskStateCompleted && string(info.Result) == stepResult, err
	})
}
