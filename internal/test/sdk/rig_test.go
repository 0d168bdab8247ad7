package sdk

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// rig is what one case has for one SDK.
type rig struct {
	*testing.T
	// name is that of the case's graph and of its task.
	name   string
	site   *site
	front  *front
	driver testenv.Command
}

// taker is a driver that takes the case's tasks. The field "do" of each input names an action of the driver's.
type taker struct {
	*testenv.Process
}

func (r *rig) take(concurrency int, env ...string) taker {
	r.Helper()
	command := r.driver.With("CAIRN_URL="+r.front.url, "CAIRN_TASK_TOKEN="+taskToken).With(env...)
	command.Args = []string{command.Args[0], "take", r.name, strconv.Itoa(concurrency)}
	p := command.Start(r)
	r.Cleanup(func() {
		if strings.Contains(p.Stderr(), "0123456789abcdef") {
			r.Error("a token was logged")
		}
	})
	return taker{p}
}

func (t taker) awaitBegan(id string)   { t.Await(`"began"`, id) }
func (t taker) awaitStopped(id string) { t.Await(`"stopped"`, id) }

// runs counts the calls of the handler.
func (t taker) runs() int { return strings.Count(t.Stdout(), `"began"`) }

// gate returns a path for the action "hold", which returns once open is called.
func (r *rig) gate() (path string, open func()) {
	path = filepath.Join(r.TempDir(), "gate")
	return path, func() { must(r.T, os.WriteFile(path, nil, 0o600)) }
}

// producer is a driver that makes the client's calls, one at a time.
type producer struct {
	*testenv.Process
	t       *testing.T
	input   *os.File
	replies int
}

// reply has a call's value, or its error.
type reply struct {
	Value              json.RawMessage
	Error, Message, ID string
	Status             int
}

func (r *rig) produce(env ...string) *producer {
	r.Helper()
	stdin, input, err := os.Pipe()
	must(r.T, err)
	r.Cleanup(func() { _, _ = stdin.Close(), input.Close() })
	command := r.driver.With("CAIRN_URL="+r.front.url+"/", "CAIRN_PRODUCER_TOKEN="+producerToken).With(env...)
	command.Args, command.Stdin = []string{command.Args[0], "produce"}, stdin
	return &producer{Process: command.Start(r), t: r.T, input: input}
}

func (p *producer) begin(call string, args object) {
	p.t.Helper()
	_, err := fmt.Fprintf(p.input, "%s\n", encode(p.t, object{"call": call, "args": args}))
	must(p.t, err)
}

func (p *producer) end() reply {
	p.t.Helper()
	p.replies++
	var line string
	testenv.Eventually(p.t, "the driver's reply", func() (whole bool) {
		if p.Ended() {
			p.t.Fatal("the driver has ended")
		}
		if parts := strings.Split(p.Stdout(), `{"reply":`); len(parts) > p.replies {
			line, _, whole = strings.Cut(parts[p.replies], "}\n")
		}
		return whole
	})
	return decode[reply](p.t, []byte(line))
}

func (p *producer) try(call string, args object) reply {
	p.t.Helper()
	p.begin(call, args)
	return p.end()
}

// call returns the value of a call that must succeed.
func call[T any](p *producer, name string, args object) T {
	p.t.Helper()
	return value[T](p.t, p.try(name, args))
}

func value[T any](t *testing.T, r reply) T {
	t.Helper()
	if r.Error != "" {
		t.Fatalf("%s %d: %s", r.Error, r.Status, r.Message)
	}
	return decode[T](t, r.Value)
}
