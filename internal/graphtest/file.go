package graphtest

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/sim"
)

// defaultStart is fixed, so that a case which passes today passes tomorrow.
var defaultStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// file is a test file.
type file struct {
	graph  string   // the path of the file under test
	others []string // where its subgraphs and dependencies are, if the test says
	env    env
	stubs  stubs // that all cases share
	cases  []*testCase
}

// env has the values of variables, as they stand in the test file.
type env map[string]*yaml.Node

type testCase struct {
	name   string
	line   int
	env    env // or nil
	job    sim.Job
	stubs  stubs
	expect expectation
	// These say where the job's answers and cues were written.
	answerKeys []*yaml.Node
	cueLines   []int
	cueNodes   []*yaml.Node
}

// reader adds the parts of a test file to those of a graph file.
type reader struct{ *graphfile.Compiler }

func readFile(name string) (*file, error) {
	f := &file{}
	return f, graphfile.Read(name, func(c *graphfile.Compiler, root *yaml.Node) {
		r, fields := reader{c}, c.Fields(root, "a test file", "cases", "stubs", "env", "graph", "graphs")
		beside := func(n *yaml.Node) string {
			path := filepath.FromSlash(r.String(n))
			if filepath.IsAbs(path) {
				return path
			}
			return filepath.Join(filepath.Dir(name), path)
		}
		if n := fields.Get("graph"); n != nil {
			if f.graph = beside(n); existing(f.graph, "") == nil || filepath.Ext(n.Value) == "" || graphfile.IsTest(n.Value) {
				r.Failf(n, "there is no graph file %s; graph takes a path, from the test file's folder", f.graph)
			}
		} else if found := existing(stem(stem(name)), ".yaml", ".yml", ".json"); found != nil {
			f.graph = found[0]
		} else {
			r.Failf(root, "there is no %s.yaml to test; name the graph's file with graph: PATH", stem(stem(name)))
		}
		for _, n := range r.List(fields.Get("graphs")) {
			f.others = append(f.others, beside(n))
		}
		f.env, f.stubs = r.env(fields.Get("env")), r.stubs(fields.Get("stubs"))
		cases := fields.Need("cases")
		if cases != nil && cases.Kind == yaml.SequenceNode {
			r.Failf(cases, "cases is no list; write each case under its name, as in cases: {a small order: {input: …}}")
		}
		for key, spec := range r.Pairs(cases, "cases") {
			f.cases = append(f.cases, r.testCase(key, spec))
		}
		if cases != nil && f.cases == nil {
			r.Failf(cases, "the file has no cases")
		}
	})
}

func (r reader) env(n *yaml.Node) env {
	values := env{}
	for key, value := range r.Pairs(n, "env") {
		values[key.Value] = &yaml.Node{Line: key.Line, Value: r.String(value)}
	}
	return values
}

func (r reader) testCase(key, n *yaml.Node) *testCase {
	f := r.Fields(n, "a case", "input", "stubs", "answers", "signals", "cancel", "expect", "env", "id", "now", "scheduled_at")
	c := &testCase{name: r.String(key), line: key.Line, stubs: r.stubs(f.Get("stubs")), expect: r.expectation(key, f.Get("expect"))}
	if c.name == "" {
		r.Failf(key, "a case needs a name")
	}
	if f.Get("env") != nil {
		c.env = r.env(f.Get("env"))
	}
	c.job = sim.Job{
		ID: cmp.Or(r.String(f.Get("id")), "test"), Input: r.object(f.Get("input"), "input"), Answers: map[string][]json.RawMessage{},
		Start: cmp.Or(r.time(f.Get("now")), defaultStart), ScheduledAt: r.time(f.Get("scheduled_at")),
	}
	for question, answers := range r.Pairs(f.Get("answers"), "answers") {
		c.answerKeys = append(c.answerKeys, question)
		for _, answer := range r.sequence(answers, "answer") {
			c.job.Answers[question.Value] = append(c.job.Answers[question.Value], r.JSON(answer))
		}
	}
	for _, spec := range r.List(f.Get("signals")) {
		s := r.Fields(spec, "a signal", "name", "key", "data", "after", "during")
		signal := &graph.Signal{Name: r.Name(s.Need("name")), Key: r.String(s.Get("key")), Data: r.JSON(s.Get("data"))}
		if signal.Data == nil {
			signal.Data = json.RawMessage("null")
		}
		r.cue(c, spec, s, signal)
	}
	if spec := f.Get("cancel"); spec != nil {
		r.cue(c, spec, r.Fields(spec, "cancel", "after", "during"), nil)
	}
	return c
}

// cue adds a signal or, for nil, a cancel.
func (r reader) cue(c *testCase, spec *yaml.Node, f graphfile.Fields, signal *graph.Signal) {
	var at sim.Moment
	key, n := f.OneOf("after", "during")
	text := r.String(n)
	switch d, err := span.Parse(text); {
	case n == nil && signal == nil:
		r.Failf(spec, "say when the job is cancelled, as in cancel: {after: charge}")
	case n == nil:
		at.Awaited = true
	case key == "during":
		at.Call, c.cueNodes = text, append(c.cueNodes, n)
	case err == nil:
		at.After = d
	default:
		at.Node, c.cueNodes = text, append(c.cueNodes, n)
	}
	c.job.Cues, c.cueLines = append(c.job.Cues, sim.Cue{At: at, Signal: signal}), append(c.cueLines, spec.Line)
}

// sequence reads one value, or a list that has some.
func (r reader) sequence(n *yaml.Node, what string) []*yaml.Node {
	items := r.List(n)
	if len(items) == 0 {
		r.Failf(n, "this list has no %s; a list has one for each time", what)
	}
	return items
}

// object gives {} for nil.
func (r reader) object(n *yaml.Node, what string) json.RawMessage {
	if r.Pairs(n, what); n == nil || n.Tag == yamldoc.Null {
		return json.RawMessage("{}")
	}
	return r.JSON(n)
}

func (r reader) time(n *yaml.Node) time.Time {
	if n == nil {
		return time.Time{}
	}
	t, err := span.ParseTime(r.String(n))
	if err != nil {
		r.Failf(n, "the time is %s; %v", yamldoc.Describe(n), err)
	}
	return t
}

// nodeNames lists all that the case gives as names of nodes.
func (c *testCase) nodeNames() (callers, others []*yaml.Node) {
	callers, others = c.stubs.names(), slices.Concat(c.cueNodes, yamldoc.Items(c.expect.path), yamldoc.Items(c.expect.node))
	for name := range pairs(c.expect.requests) {
		callers = append(callers, name)
	}
	for _, key := range c.answerKeys {
		node, _, _ := strings.Cut(key.Value, "#")
		others = append(others, &yaml.Node{Line: key.Line, Value: node})
	}
	return callers, others
}
