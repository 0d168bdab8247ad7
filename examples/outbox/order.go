package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/cairn/cairn/pipeline"
)

// retention is how long Cairn remembers a finished job's id, and so how long a job has to finish.
const retention = 7 * 24 * time.Hour

type order struct {
	Number int64  `json:"number"`
	Item   string `json:"item"`
}

func shipGraph(retention time.Duration, ship func(context.Context, *order) error) *pipeline.Graph[order] {
	g := pipeline.New[order]("ship", pipeline.Retention(retention))
	g.Start(g.Node("ship", ship))
	return g
}

// place stores an order and its job, or neither.
func place(ctx context.Context, db *sql.DB, o order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := enqueueTx(ctx, tx, "ship", fmt.Sprint("ship-", o.Number), o); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders (number, item) VALUES ($1, $2)`, o.Number, o.Item); err != nil {
		return err
	}
	return tx.Commit()
}
