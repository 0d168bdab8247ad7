package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/pipeline"
)

var (
	errCrash     = errors.New("the worker crashed")
	errDrainOver = errors.New("the drain's time is up")
	errHappened  = errors.New("it happened")
)

// shift is one worker's turn at a story's job. It is that worker's store, nodes and provider, and writes down what they see.
type shift struct {
	*story
	job   *storyJob
	drain chan struct{}
	ctx   context.Context
	stop  context.CancelCauseFunc

	mu     sync.Mutex
	script []string
	trace  strings.Builder
}

func (s *story) run(j *storyJob, script string) string {
	w := &shift{story: s, job: j, drain: make(chan struct{}), script: slices.Collect(strings.Lines(script))}
	w.ctx, w.stop = context.WithCancelCause(s.t.Context())
	defer w.stop(nil)
	g, err := graph.Build(s.graph(w))
	if err != nil {
		s.t.Fatal(err)
	}
	job := engine.Job{Namespace: "test", ID: j.id, Input: []byte("{}"), Records: j.Records(), Started: j.started, TakenOver: j.crashed}
	r := engine.Run(w.ctx, g, job, engine.Options{Store: w, Clock: clock.Func(time.Now), Program: s.program, Drain: w.drain, Serial: true})
	j.crashed = w.crashed() != nil

	switch r.Status {
	case engine.Failed:
		w.tell("=> failed in %q as %s: %s", r.Failure.Node, r.Failure.Class, r.Failure.Message)
	case engine.Waiting:
		w.tell("=> waiting until %s", s.at(r.Until))
	case engine.Stopped:
		w.tell("=> stopped: %v", r.Err)
	default:
		w.tell("=> %s", r.Status)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.script) > 0 {
		s.t.Errorf("the run never came to %q", w.script[0])
	}
	return w.trace.String()
}

func (w *shift) tell(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintf(&w.trace, format+"\n", args...)
}

// play acts out the script's next line, if that is for this moment: node, call, ask, lease, sync or key.
func (w *shift) play(ctx context.Context, moment string) (err error) {
	w.mu.Lock()
	var line string
	if len(w.script) > 0 && strings.HasPrefix(w.script[0], moment+":") {
		line, w.script = strings.TrimSpace(w.script[0][len(moment)+1:]), w.script[1:]
	}
	w.mu.Unlock()

	for what := range strings.SplitSeq(line, ", ") {
		switch verb, argument, _ := strings.Cut(what, " "); verb {
		case "", "ok":
		case "http":
			status, _ := strconv.Atoi(argument) // a slip shows in the trace
			err = failure.HTTP(status, nil, nil)
		case "reply-lost":
			err = io.ErrUnexpectedEOF
		case "unreachable":
			err = syscall.ECONNREFUSED
		case "key-used":
			err = failure.HTTP(400, nil, []byte(`{"error": {"type": "idempotency_error"}}`))
		case "panic":
			panic("a bug")
		case "takes": // and heeds its context
			err = clock.Sleep(ctx, w.duration(argument))
		case "blocks": // and does not
			time.Sleep(w.duration(argument))
		case "sleeps":
			err = pipeline.Sleep(ctx, w.duration(argument))
		case "asks":
			_, err = pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Go on?"})
		case "happened":
			err = errHappened
		case "drain":
			close(w.drain)
		case "drain-over":
			w.stop(errDrainOver)
		case "cancel":
			w.stop(record.ErrCancelled)
		case "crash":
			w.stop(errCrash)
		case "rival": // that job gets a worker of its own
			trace := w.run(w.story.job([]datadriven.CmdArg{{Key: argument}}), "")
			w.tell("meanwhile, job %s %s", argument, strings.TrimSpace(trace[strings.LastIndex(trace, "=>"):]))
		default:
			w.t.Errorf("a script cannot say %q", what)
		}
	}
	return err
}

func (w *shift) node(ctx context.Context) error {
	task := pipeline.Current(ctx)
	w.tell("try %s, attempt %d", task.Node, task.Attempt)
	return w.play(ctx, "node")
}

func (w *shift) call(ctx context.Context, key string) (string, error) {
	w.tell("  call under %s", w.key(key))
	err := w.play(ctx, "call")
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		w.tell("  the call ends early: %v", ctx.Err())
	}
	return "receipt", err
}

func (w *shift) ask(ctx context.Context, key string) (result string, happened bool, err error) {
	w.tell("  ask about %s", w.key(key))
	if err = w.play(ctx, "ask"); errors.Is(err, errHappened) {
		return "receipt", true, nil
	}
	return "", false, err
}

func (w *shift) crashed() error {
	if err := context.Cause(w.ctx); errors.Is(err, errCrash) {
		return err
	}
	return nil
}

func (w *shift) Commit(_ context.Context, b record.Batch) error {
	var stored []string
	for _, r := range b.Put {
		if words := w.describe(r); words != "" {
			stored = append(stored, words)
		}
	}
	if len(stored) > 0 {
		w.tell("  store %s", strings.Join(stored, "; "))
	}
	w.job.Apply(b)
	return nil
}

func (w *shift) CheckLease(ctx context.Context) error { return w.play(ctx, "lease") }

func (w *shift) Sync(ctx context.Context, _ string) error {
	w.tell("  sync")
	return w.play(ctx, "sync")
}

func (w *shift) SwapEffect(ctx context.Context, key string, old, next []byte) error {
	if err := w.crashed(); err != nil {
		return err
	}
	w.tell("  store %s", w.describe(record.Record{Key: key, Value: next}))
	return w.job.SwapEffect(ctx, key, old, next)
}

func (w *shift) SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error) {
	if next != nil {
		if err := errors.Join(w.play(ctx, "key"), w.crashed()); err != nil {
			return nil, err
		}
	}
	now, err := w.shared.SwapShared(ctx, id, old, next, keep)
	if next != nil && slices.Equal(now, next) {
		w.tell("  store under the business key: %s", w.describe(record.Record{Key: "e:", Value: next}))
	}
	return now, err
}
