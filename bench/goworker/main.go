// Command goworker is a worker as a user would write it, with the benchmark's graphs.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/idempotency"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

// newer has the graphs of other files. With -base, this file alone is built against a release that may lack what those use.
var newer []pipeline.AnyGraph

func main() {
	if path := os.Getenv("CPU_PROFILE"); path != "" {
		profile(path)
	}
	worker.Main(append(newer, steps1("steps1"), steps3("steps3"), effects3(), conversation(), carry(), slow(),
		failing("retry-in-an-hour", time.Hour), failing("storm", time.Second))...)
}

var stepResult = strings.Repeat("x", 200)

type results struct {
	N int    `json:"n"`
	A string `json:"a,omitempty"`
	B string `json:"b,omitempty"`
	C string `json:"c,omitempty"`
}

func stepA(_ context.Context, r *results) error { r.A = stepResult; return nil }
func stepB(_ context.Context, r *results) error { r.B = stepResult; return nil }
func stepC(_ context.Context, r *results) error { r.C = stepResult; return nil }

func steps1(name string) *pipeline.Graph[results] {
	g := pipeline.New[results](name)
	g.Start(g.Node("a", stepA))
	return g
}

func steps3(name string) *pipeline.Graph[results] {
	g := pipeline.New[results](name)
	g.Start(g.Node("a", stepA)).Then(g.Node("b", stepB)).Then(g.Node("c", stepC))
	return g
}

func effects3() pipeline.AnyGraph {
	g := pipeline.New[results]("effects3")
	node := func(name string, field func(*results) *string) *pipeline.Node[results] {
		return g.Node(name, func(ctx context.Context, r *results) (err error) {
			*field(r), err = idempotency.Do(ctx, "call", func(context.Context, string) (string, error) { return stepResult, nil })
			return err
		})
	}
	g.Start(node("a", func(r *results) *string { return &r.A })).
		Then(node("b", func(r *results) *string { return &r.B })).
		Then(node("c", func(r *results) *string { return &r.C }))
	return g
}

type loop struct {
	Steps    int      `json:"steps"`
	Bytes    int      `json:"bytes"`
	Ballast  string   `json:"ballast"`
	Messages []string `json:"messages" merge:"append"`
}

func looping(name string, step func(*loop)) pipeline.AnyGraph {
	g := pipeline.New[loop](name)
	node := g.Node("step", func(_ context.Context, l *loop) error {
		step(l)
		l.Steps--
		return nil
	})
	g.Start(node)
	node.When(func(l loop) bool { return l.Steps > 0 }, node).Else()
	pipeline.Output(g, func(l loop) int { return len(l.Messages) })
	return g
}

func conversation() pipeline.AnyGraph {
	return looping("conversation", func(l *loop) { l.Messages = append(l.Messages, stepResult) })
}

func carry() pipeline.AnyGraph {
	return looping("carry", func(l *loop) {
		if l.Ballast == "" {
			l.Ballast = strings.Repeat("x", l.Bytes)
		}
	})
}

// report tells the benchmark that a try has begun.
func report(ctx context.Context, graph string) {
	fmt.Println(graph, pipeline.Current(ctx).JobID, time.Now().UnixNano())
}

func slow() pipeline.AnyGraph {
	g := pipeline.New[results]("slow")
	g.Start(g.Node("call", func(ctx context.Context, _ *results) error {
		report(ctx, "slow")
		<-ctx.Done()
		return ctx.Err()
	}))
	return g
}

// failing fails three times, and then succeeds.
func failing(name string, wait time.Duration) pipeline.AnyGraph {
	g := pipeline.New[results](name, pipeline.Retry(failure.Policy{Backoff: wait, MaxBackoff: wait, NoJitter: true}))
	g.Start(g.Node("call", func(ctx context.Context, _ *results) error {
		report(ctx, name)
		if pipeline.Current(ctx).Attempt <= 3 {
			return failure.New(failure.Transient, "the provider is down")
		}
		return nil
	}))
	return g
}

// profile records until the drain begins.
func profile(path string) {
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		log.Fatal(err)
	}
	ending := make(chan os.Signal, 1)
	signal.Notify(ending, syscall.SIGTERM)
	go func() {
		<-ending
		pprof.StopCPUProfile()
		if file, err := os.Create(path + ".allocs"); err == nil {
			_ = pprof.Lookup("allocs").WriteTo(file, 0) // pprof says so if it is cut short
		}
	}()
}
