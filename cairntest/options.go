package cairntest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/typed"
	"github.com/cairn/cairn/pipeline"
)

// Option is a setting for [Run], [Sweep] or [Replay].
type Option struct{ apply func(*config) error }

type config struct {
	job               sim.Job
	ignore            []string
	next              func() graph.Source
	verify, cancelled []func() error
	resolutions       []resolution
	secrets           map[string]json.RawMessage
}

type resolution struct {
	effect   string
	happened bool
	result   json.RawMessage
}

func configure(t testing.TB, options []Option) config {
	t.Helper()
	c := config{job: sim.Job{Answers: map[string][]json.RawMessage{}, Takers: map[string]sim.Taker{}, Labels: map[string]string{}}}
	c.secrets = map[string]json.RawMessage{}
	for _, option := range options {
		if option.apply != nil {
			must(t, option.apply(&c))
		}
	}
	return c
}

func (c config) check(r *sim.Report) error {
	err := cmp.Or(refusedAnswer(r), unusedAnswers(r), missedCues(r))
	for _, verify := range c.verify {
		err = errors.Join(err, verify())
	}
	return err
}

func (c config) checkCancelled() (err error) {
	for _, verify := range c.cancelled {
		err = errors.Join(err, verify())
	}
	return err
}

// Answer answers a question once, as soon as it is asked. Repeat it for a
// question that is asked again. The name is the one that `cairn job resume
// --question` takes: "approve", "ship/confirm" in a subgraph, "check[2]" for an item.
// It needs no number: "approve" also answers "approve#2", and "check" answers "check[2]".
//
// A question with no answer expires if it can. Otherwise the job stays paused.
func Answer(question string, answer any) Option {
	return Option{func(c *config) error {
		data, err := typed.Encode(fmt.Sprintf("the answer to %q", question), &answer)
		c.job.Answers[question] = append(c.job.Answers[question], data)
		return err
	}}
}

// Task stands in for the takers of a task. run gets its input and its idempotency key, and can use a [Provider].
func Task[I, R any](name string, run func(ctx context.Context, input I, key string) (R, error)) Option {
	return Option{func(c *config) error {
		c.job.Takers[name] = func(ctx context.Context, data json.RawMessage, key string) (json.RawMessage, error) {
			input, err := typed.DecodeValue[I](fmt.Sprintf("the input of task %q", name), data)
			if err != nil {
				return nil, err
			}
			result, err := run(ctx, input, key)
			if err != nil {
				return nil, err
			}
			return typed.Encode(fmt.Sprintf("the result of task %q", name), &result)
		}
		return nil
	}}
}

// JobID sets the job's id, on which its effects' keys depend. The default is
// "test". [Replay] keeps the exported id.
func JobID(id string) Option {
	return Option{func(c *config) error {
		c.job.ID = id
		return nil
	}}
}

// Queue sets the job's queue, which [pipeline.Current] gives. The default is "default". [Replay] keeps the exported one.
func Queue(name string) Option {
	return Option{func(c *config) error {
		c.job.Queue = name
		return nil
	}}
}

// Label gives the job a label, as its producer would. [Replay] keeps the exported ones.
func Label(key, value string) Option {
	return Option{func(c *config) error {
		c.job.Labels[key] = value
		return nil
	}}
}

// Middleware runs around every node, as a worker's does. The first is the outermost.
func Middleware(middleware ...pipeline.Middleware) Option {
	return Option{func(c *config) error {
		c.job.Middleware = append(c.job.Middleware, middleware...)
		return nil
	}}
}

// Happened tells [Replay] that a call in doubt went through, as `cairn dlq resolve --happened` does. The node gets result, and
// the call is not made. effect is its name, node, "node/name" or key, and may be empty if the job has one in doubt.
func Happened(effect string, result any) Option {
	return Option{func(c *config) error {
		data, err := typed.Encode(fmt.Sprintf("the result of effect %q", effect), &result)
		c.resolutions = append(c.resolutions, resolution{effect, true, data})
		return err
	}}
}

// DidNotHappen is the opposite of [Happened]. The call is made again, under a new key.
func DidNotHappen(effect string) Option {
	return Option{func(c *config) error {
		c.resolutions = append(c.resolutions, resolution{effect: effect})
		return nil
	}}
}

// Secret gives [Replay] a stand-in for a secret value that the export hides. name is a field's JSON name,
// as in "card" or "customer.iban". Replay fails the test, and lists the names, until each has a value.
func Secret(name string, value any) Option {
	return Option{func(c *config) (err error) {
		c.secrets[name], err = typed.Encode(fmt.Sprintf("the stand-in for %q", name), &value)
		return err
	}}
}

// Ignore lets fields of the state and the output differ between the runs of a
// [Sweep], such as one that holds the time. It takes their JSON names.
func Ignore(fields ...string) Option {
	return Option{func(c *config) error {
		c.ignore = append(c.ignore, fields...)
		return nil
	}}
}

// NextRelease makes [Sweep] also deploy another graph at every write. build is called after
// Sweep's own, and must use the fakes which that has just made.
func NextRelease[S any](build func() *pipeline.Graph[S]) Option {
	return Option{func(c *config) error {
		c.next = func() graph.Source { return build() }
		return nil
	}}
}

// Verify calls check after each run, and fails the test if it returns an error. It is the place
// to count what a fake was asked to do. [Sweep] leaves out the runs that rightly end another way.
func Verify(check func() error) Option {
	return Option{func(c *config) error {
		c.verify = append(c.verify, check)
		return nil
	}}
}

// VerifyCancelled is [Verify] for the runs of a [Sweep] that end cancelled. It is the place to check that the fakes' books are at zero.
func VerifyCancelled(check func() error) Option {
	return Option{func(c *config) error {
		c.cancelled = append(c.cancelled, check)
		return nil
	}}
}

// StartAt sets the fake clock, which [pipeline.Now] reads. The default is the real time.
func StartAt(start time.Time) Option {
	return Option{func(c *config) error {
		c.job.Start = start
		return nil
	}}
}

// ScheduledAt makes the job a schedule's run for that time, which [pipeline.Current] gives. [Replay] keeps the exported one.
func ScheduledAt(at time.Time) Option {
	return Option{func(c *config) error {
		c.job.ScheduledAt = at
		return nil
	}}
}
