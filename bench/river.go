package main

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
)

const postgresConnections = 32

// riverPeer uses resumable steps. Each but the last commits its result at once,
// since River otherwise stores progress only when the job returns.
type riverPeer struct {
	river.WorkerDefaults[riverArgs]
	*tally
	rig    *rig
	steps  int
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

type riverArgs struct {
	input
	// Awaited says that the producer waits for the result.
	Awaited bool `json:"awaited,omitempty"`
}

func (riverArgs) Kind() string { return "steps" }

func newRiver(ctx context.Context, r *rig, steps int) (contestant, error) {
	pool, err := r.startPostgres(ctx, postgresConnections)
	if err != nil {
		return nil, err
	}
	driver, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	p, workers := &riverPeer{tally: newTally(), rig: r, steps: steps, pool: pool}, river.NewWorkers()
	river.AddWorker(workers, p)
	p.client, err = river.NewClient(driver, &river.Config{
		Workers: workers, Logger: quiet, FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 5 * time.Millisecond,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
	})
	return p, err
}

func (p *riverPeer) Work(ctx context.Context, job *river.Job[riverArgs]) error {
	results := ""
	for step := 1; step < p.steps; step++ {
		river.ResumableStepCursor(ctx, strconv.Itoa(step), nil, func(ctx context.Context, _ string) error {
			results += stepResult
			return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
				_, err := river.ResumableSetStepCursorTx[*riverpgxv5.Driver](ctx, tx, job, results)
				return err
			})
		})
	}
	defer p.add()
	if err := river.RecordOutput(ctx, stepResult); err != nil || !job.Args.Awaited {
		return err
	}
	// River completes jobs in batches, which suits a backlog but holds a lone job, and its event, for up to 250ms.
	return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		return err
	})
}

func (p *riverPeer) load(ctx context.Context, jobs int) error {
	rows := make([]river.InsertManyParams, jobs)
	for i := range rows {
		rows[i].Args = riverArgs{input: input{i}}
	}
	if _, err := p.client.InsertManyFast(ctx, rows); err != nil {
		return err
	}
	_, err := p.pool.Exec(ctx, "ANALYZE")
	return err
}

func (p *riverPeer) start(ctx context.Context) error {
	p.rig.atEnd(func() { _ = p.client.StopAndCancel(ctx) }) // the server goes next
	return p.client.Start(ctx)
}

func (p *riverPeer) drained(ctx context.Context, jobs int) error {
	return p.until(ctx, jobs, func() (n int, err error) {
		err = p.pool.QueryRow(ctx, "SELECT count(*) FROM river_job WHERE state = 'completed'").Scan(&n)
		return n, err
	})
}

func (p *riverPeer) roundTrip(ctx context.Context) error {
	var inserted *rivertype.JobInsertResult
	return p.await(ctx, func() (err error) {
		inserted, err = p.client.Insert(ctx, riverArgs{Awaited: true}, nil)
		return err
	}, func() (bool, error) {
		job, err := p.client.JobGet(ctx, inserted.Job.ID)
		return err == nil && job.State == rivertype.JobStateCompleted && job.Output() != nil, err
	})
}
