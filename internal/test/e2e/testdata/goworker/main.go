// Command goworker is a worker as a user writes one.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type number struct {
	N int64 `json:"n"`
}

func main() {
	g := pipeline.New[number]("double")
	g.Start(g.Node("double", func(_ context.Context, s *number) error {
		s.N *= 2
		return nil
	}))
	if os.Getenv("WITH_HOOKS") == "" {
		worker.Main(g)
	}
	log := slog.New(slog.NewTextHandler(os.Stdout, nil))
	worker.MainWith(worker.Hooks{
		Logger: worker.Slog(log),
		Middleware: []pipeline.Middleware{func(context.Context, func(context.Context) error) error {
			return failure.New(failure.Invalid, "no tenant")
		}},
		OnDeadLetter: func(_ context.Context, job jobs.Record) { log.Info("hook", "why", job.Failure.Message) },
	}, g)
}
