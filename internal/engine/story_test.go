package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
)

// TestStories plays the files in testdata against the engine, on fake time. Below each command's
// dashes is what followed. After a deliberate change, `go test -run Stories -rewrite` writes that anew.
//
//	deploy ARGS  sets the graph, "pay" and then "ship"; see (*story).deploy
//	run [ID]     gives the job to a worker, whose world follows the script below the command
//	wait D       lets time pass
//	replay [ID]  is an operator's replay, which the next run carries out
//	resolve happened|not [ID]
//	damage [ID]  breaks the records of the job's effects
//
// A script's line is "MOMENT: WHAT, WHAT". Each is used once, in order, and a moment
// with no line left goes well. See (*shift).play for both lists.
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		synctest.Test(t, func(t *testing.T) {
			s := &story{t: t, began: time.Now(), jobs: map[string]*storyJob{}, keys: map[string]int{}}
			datadriven.RunTest(t, path, s.command)
		})
	})
}

type story struct {
	t       *testing.T
	began   time.Time
	program string
	graph   func(*shift) *testGraph
	jobs    map[string]*storyJob
	shared  sim.Memory     // has the business keys
	keys    map[string]int // numbers the idempotency keys, as they appear
}

type storyJob struct {
	sim.Memory
	id       string
	started  time.Time
	crashed  bool
	commands int
}

func (s *story) job(args []datadriven.CmdArg) *storyJob {
	id := "a"
	if len(args) > 0 {
		id = args[0].Key
	}
	if s.jobs[id] == nil {
		s.jobs[id] = &storyJob{id: id, started: time.Now()}
	}
	return s.jobs[id]
}

func (s *story) command(t *testing.T, d *datadriven.TestData) string {
	switch d.Cmd {
	case "deploy":
		s.deploy(d.CmdArgs)
	case "run":
		return s.run(s.job(d.CmdArgs), d.Input)
	case "wait":
		time.Sleep(s.duration(d.CmdArgs[0].Key))
		return "it is " + s.at(time.Now())
	case "replay":
		j := s.job(d.CmdArgs)
		j.commands++
		j.Apply(record.Command{N: j.commands, At: time.Now(), Replay: true}.Batch())
	case "resolve":
		j := s.job(d.CmdArgs[1:])
		records := j.Records()
		for _, e := range s.effects(j) {
			j.Apply(records.Resolve(e, d.CmdArgs[0].Key == "happened", json.RawMessage(`"by hand"`), "operator", time.Now()).Batch)
		}
	case "damage":
		j := s.job(d.CmdArgs)
		for _, e := range s.effects(j) {
			broken := e.Record()
			broken.Value = bytes.TrimSuffix(broken.Value, []byte("}"))
			j.Apply(record.Batch{Put: []record.Record{broken}})
		}
	default:
		d.Fatalf(t, "there is no command %q", d.Cmd)
	}
	return ""
}

func (s *story) effects(j *storyJob) []record.Effect {
	effects, err := j.Records().Effects()
	if err != nil || len(effects) == 0 {
		s.t.Errorf("job %s has the effects %v and the damage %v", j.id, effects, err)
	}
	return effects
}

func (s *story) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Error(err)
	}
	return d
}

// at gives a time from the story's start.
func (s *story) at(t time.Time) string { return "+" + t.Sub(s.began).String() }

func (s *story) key(key string) string {
	if s.keys[key] == 0 {
		s.keys[key] = len(s.keys) + 1
	}
	return fmt.Sprint("key ", s.keys[key])
}

// describe tells what a story's reader cares about in a stored record, or nothing.
func (s *story) describe(r record.Record) string {
	decode := func(into any) {
		if err := json.Unmarshal(r.Value, into); err != nil {
			s.t.Error(err)
		}
	}
	switch kind, path, _ := strings.Cut(r.Key, ":"); kind {
	case "e":
		var e record.Effect
		decode(&e)
		return s.describeEffect(e)
	case "t":
		var task record.Task
		decode(&task)
		return "task " + path[strings.Index(path, ":")+1:] + " " + s.describeTask(task)
	case "c":
		var c record.Cursor
		decode(&c)
		var due []string
		for _, d := range c.Due {
			due = append(due, d.Node())
		}
		return fmt.Sprintf("position %v", due)
	case "q":
		return "the question"
	case record.KeyFailure:
		return "the job's failure"
	}
	return ""
}

func (s *story) describeEffect(e record.Effect) string {
	switch e.State {
	case record.EffectStarted:
		return fmt.Sprintf("effect open (%s)", strings.TrimSuffix(string(e.Mode)+", "+string(e.Held), ", "))
	case record.EffectDone:
		return "effect done"
	default:
		return "effect clear"
	}
}

func (s *story) describeTask(t record.Task) string {
	words := fmt.Sprintf("attempts=%d", t.Attempts)
	switch {
	case t.Tolerated:
		words += ", tolerated"
	case t.Done:
		words += ", done"
	case t.Failed != nil:
		words += ", failed"
	case t.Deferred != nil:
		words += ", failure deferred to " + s.at(t.NotBefore)
	case t.NotBefore.After(time.Now()):
		words += ", next try at " + s.at(t.NotBefore)
	case !t.Wake.IsZero():
		words += ", wakes at " + s.at(t.Wake)
	}
	return words
}
