package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
)

type dbosPeer struct {
	*tally
	steps int
	pool  *pgxpool.Pool
	app   dbos.Context
}

func newDBOS(ctx context.Context, r *rig, steps int) (contestant, error) {
	pool, err := r.startPostgres(ctx, postgresConnections)
	if err != nil {
		return nil, err
	}
	p := &dbosPeer{tally: newTally(), steps: steps, pool: pool}
	p.app, err = dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	r.atEnd(func() { _ = dbos.Shutdown(p.app, 5*time.Second) }) // the server goes next
	dbos.RegisterWorkflow(p.app, p.workflow, dbos.WithWorkflowName("steps"))
	_, err = dbos.RegisterQueue(p.app, "bench",
		dbos.WithWorkerConcurrency(concurrency), dbos.WithQueueBasePollingInterval(10*time.Millisecond))
	return p, err
}

// workflow returns its last step's result as its output, which DBOS stores with the job's end.
func (p *dbosPeer) workflow(ctx dbos.Context, _ input) (string, error) {
	for range p.steps - 1 {
		if _, err := dbos.RunAsStep(ctx, func(context.Context) (string, error) { return stepResult, nil }); err != nil {
			return "", err
		}
	}
	p.add()
	return stepResult, nil
}

func (p *dbosPeer) enqueue(i int) error {
	_, err := dbos.Enqueue[string](p.app, "bench", "steps", input{i})
	return err
}

func (p *dbosPeer) load(ctx context.Context, jobs int) error {
	if err := inParallel(jobs, p.enqueue); err != nil {
		return err
	}
	// Only this table: statistics that call the table of steps empty would have every step scan it whole.
	_, err := p.pool.Exec(ctx, "ANALYZE dbos.workflow_status")
	return err
}

func (p *dbosPeer) start(context.Context) error { return dbos.Launch(p.app) }

func (p *dbosPeer) drained(ctx context.Context, jobs int) error {
	return p.until(ctx, jobs, func() (n int, err error) {
		err = p.pool.QueryRow(ctx, "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'").Scan(&n)
		return n, err
	})
}

// roundTrip uses the workflow's handle, which polls.
func (p *dbosPeer) roundTrip(ctx context.Context) error {
	var handle dbos.WorkflowHandle[string]
	return p.await(ctx, func() (err error) {
		handle, err = dbos.Enqueue[string](p.app, "bench", "steps", input{})
		return err
	}, func() (bool, error) {
		result, err := handle.GetResult(dbos.WithHandlePollingInterval(time.Nanosecond))
		return result == stepResult, err
	})
}
