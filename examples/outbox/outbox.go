package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cairn/cairn/jobs"
)

// enqueueTx adds a job to the outbox. The relay sees it only if tx commits.
func enqueueTx(ctx context.Context, tx *sql.Tx, graph, id string, input any) error {
	raw, err := json.Marshal(input)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO outbox (job_id, graph, input) VALUES ($1, $2, $3)`, id, graph, string(raw))
	return err
}

const batchSize = 100

// relay moves jobs from the outbox to Cairn. Any number may run at once.
type relay struct {
	db   *sql.DB
	jobs *jobs.Client
	// retention must be no longer than that of any graph in the outbox.
	retention time.Duration
	// poll is the wait when no row is due, and backoff the wait of a row whose enqueue has failed.
	poll, backoff time.Duration
}

func (r relay) run(ctx context.Context) {
	for ctx.Err() == nil {
		n, err := r.batch(ctx)
		if err != nil && ctx.Err() == nil {
			log.Printf("outbox: %v; trying again", err)
		}
		if err != nil || n < batchSize {
			select {
			case <-ctx.Done():
			case <-time.After(r.poll):
			}
		}
	}
}

type row struct {
	seq       int64
	id, graph string
	input     []byte
	created   time.Time
}

// batch relays rows that are due, and returns how many it found. If it dies before the commit,
// they all come back, and Cairn ignores the ids that it has seen.
func (r relay) batch(ctx context.Context) (int, error) {
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	rows, err := lockDue(ctx, tx)
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		// Cairn forgets an id no sooner than this. So a repeat finds the id known, or else the deadline past.
		deadline := row.created.Add(r.retention)
		_, failed := r.jobs.Enqueue(ctx, row.graph, json.RawMessage(row.input), jobs.ID(row.id), jobs.Deadline(deadline))
		switch {
		case failed == nil:
			_, err = tx.ExecContext(ctx, `DELETE FROM outbox WHERE seq = $1`, row.seq)
		case errors.Is(failed, jobs.ErrInvalid): // another try would not help, so the row waits for a person
			log.Printf("outbox: row %d stays, since Cairn refused it: %v", row.seq, failed)
			_, err = tx.ExecContext(ctx, `UPDATE outbox SET due_at = NULL, error = $2 WHERE seq = $1`, row.seq, failed.Error())
		default: // NATS is probably away. In case the trouble is this row's alone, the others go first next time.
			_, err = tx.ExecContext(ctx, `UPDATE outbox SET due_at = clock_timestamp() + make_interval(secs => $3), error = $2 WHERE seq = $1`,
				row.seq, failed.Error(), r.backoff.Seconds())
			return len(rows), errors.Join(fmt.Errorf("row %d: %w", row.seq, failed), err, tx.Commit())
		}
		if err != nil {
			return len(rows), err
		}
	}
	return len(rows), tx.Commit()
}

// lockDue takes rows that no other relay has. It keeps no position in the table,
// since a row with a lower seq may commit later.
func lockDue(ctx context.Context, tx *sql.Tx) (due []row, err error) {
	// A relay that hangs, or whose machine is lost, must not keep its locks.
	if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '1min'`); err != nil {
		return nil, err
	}
	rows, err := tx.QueryContext(ctx, `SELECT seq, job_id, graph, input, created_at FROM outbox
		WHERE due_at <= now() ORDER BY due_at, seq LIMIT $1 FOR UPDATE SKIP LOCKED`, batchSize)
	if err != nil {
		return nil, err
	}
	defer rows.Close() //nolint:errcheck // rows.Err reports it
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.seq, &r.id, &r.graph, &r.input, &r.created); err != nil {
			return nil, err
		}
		due = append(due, r)
	}
	return due, rows.Err()
}
