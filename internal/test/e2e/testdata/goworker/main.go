// Command goworker is a worker as a user writes one.
package main

import (
	"context"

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
	worker.Main(g)
}
