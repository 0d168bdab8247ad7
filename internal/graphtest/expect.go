package graphtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/sim"
)

const succeeded = "succeeded"

var requestKeys = []string{"method", "url", "headers", "body", "subject", "task", "graph", "input", "id", "queue", "model", "system", "prompt", "args"}

// expectation keeps its values as they were written, so that a difference has its line. Each may be nil.
type expectation struct {
	line                                  int
	status, path, output, state, requests *yaml.Node
	unread                                *yaml.Node
	failure, node, class, message         *yaml.Node
}

func (r reader) expectation(caseKey, n *yaml.Node) expectation {
	f := r.Fields(n, "expect", "status", "path", "requests", "output", "state", "failure", "unread")
	failed := r.Fields(f.Get("failure"), "failure", "node", "class", "message")
	e := expectation{
		line: caseKey.Line, status: f.Get("status"), path: f.Get("path"), output: f.Get("output"), state: f.Get("state"), requests: f.Get("requests"),
		failure: f.Get("failure"), node: failed.Get("node"), class: failed.Get("class"), message: failed.Get("message"), unread: f.Get("unread"),
	}
	r.Choice(e.status, "a status", succeeded, "dead", "undone", "cancelled", "paused", "waiting")
	var classes []string
	for _, class := range failure.Classes() {
		classes = append(classes, string(class))
	}
	r.Choice(e.class, "a class", classes...)
	r.String(e.node)
	if r.String(e.message) == "" && e.message != nil {
		r.Failf(e.message, "every message holds the empty text; give a part of it")
	}
	if e.path != nil && e.path.Kind != yaml.SequenceNode {
		r.Failf(e.path, "path is a list of nodes, as in [price, charge]")
	}
	if e.unread != nil && e.unread.Kind != yaml.SequenceNode {
		r.Failf(e.unread, "unread is a list of the names of signals, as in [paid]")
	}
	for _, name := range slices.Concat(r.List(e.path), r.List(e.unread)) {
		r.String(name)
	}
	for _, key := range []string{"state", "requests", "failure"} {
		if r.Pairs(f.Get(key), key); f.Get(key) != nil && len(f.Get(key).Content) == 0 {
			r.Failf(f.Get(key), "%s is empty, and so would check nothing", key)
		}
	}
	for _, wants := range r.Pairs(e.requests, "requests") {
		for _, want := range r.List(wants) {
			if r.Pairs(r.Fields(want, "a request", requestKeys...).Get("headers"), "headers"); want.Tag == yamldoc.Null {
				r.Failf(want, "say what the request has; {} is any request, and [] is none")
			}
		}
	}
	r.JSON(n) // which refuses what JSON cannot hold
	return e
}

// judge lists how a run departs from what is expected.
func (e expectation) judge(r *sim.Report, calls []call) []Problem {
	problems := e.judgeEnding(r)
	if e.path != nil {
		problems = append(problems, compareWhole("path", e.path, jsonx.Must(pathOf(r)))...)
	}
	for name, wants := range pairs(e.requests) {
		problems = append(problems, judgeRequests(name, wants, calls)...)
	}
	if e.output != nil && r.Status == engine.Succeeded {
		problems = append(problems, compare("output", e.output, gjson.ParseBytes(r.Output))...)
	} else if e.output != nil && problems == nil {
		problems = append(problems, problemf(e.output.Line, "only a job that succeeds has an output; use state for this one"))
	}
	state := map[string]gjson.Result{}
	if r.State != nil {
		state = gjson.ParseBytes(r.State.JSON()).Map()
	}
	for field, want := range pairs(e.state) {
		problems = append(problems, compareNamed(member("state", field.Value), want, state[field.Value])...)
	}
	return problems
}

// judgeEnding expects success of a case that says nothing else.
func (e expectation) judgeEnding(r *sim.Report) (problems []Problem) {
	last := sim.LastEvent(r.Result)
	want, line := succeeded, e.line
	switch {
	case e.status != nil:
		want, line = e.status.Value, e.status.Line
	case e.failure != nil && last.Status == "undone":
		want = last.Status
	case e.failure != nil:
		want, line = "dead", e.failure.Line
	}
	if last.Status != want {
		return []Problem{{Line: line, Problem: "status differs: " + ending(r), Path: "status", Want: jsonx.Must(want), Got: jsonx.Must(last.Status)}}
	} else if e.failure == nil {
		return nil
	} else if r.Failure == nil {
		return []Problem{problemf(e.failure.Line, "the job has no failure: %s", ending(r))}
	}
	f, tasks := r.Failure, failedTasks(r)
	if e.node != nil && !slices.ContainsFunc(tasks, func(task string) bool { return matches(e.node.Value, task) }) {
		problems = append(problems, compareWhole("failure.node", e.node, jsonx.Must(tasks[len(tasks)-1]))...)
	}
	if e.class != nil {
		problems = append(problems, compareWhole("failure.class", e.class, jsonx.Must(f.Class))...)
	}
	if e.message != nil && !strings.Contains(f.Detail, e.message.Value) && !strings.Contains(f.Message, e.message.Value) {
		problems = append(problems, Problem{
			Line: e.message.Line, Problem: "failure.message lacks this part", Path: "failure.message", Want: jsonx.Must(e.message.Value), Got: jsonx.Must(cmp.Or(f.Detail, f.Message)),
		})
	}
	return problems
}

// failedTasks has the task that failed the job, and then those in its subgraphs from which the failure came.
func failedTasks(r *sim.Report) []string {
	f, task := r.Failure, r.Failure.Node
	if f.Index != nil && !strings.HasSuffix(task, "]") {
		task += fmt.Sprintf("[%d]", *f.Index)
	}
	tasks := []string{task}
	for _, e := range slices.Backward(r.Events) {
		if e.Kind == events.NodeFailed && e.Class == f.Class && strings.HasPrefix(e.Node, task+"/") {
			task, tasks = e.Node, append(tasks, e.Node)
		}
	}
	return tasks
}

// ending says how a job ended, or what it waits for.
func ending(r *sim.Report) string {
	questions, _ := r.Records.Questions() // the run has just read them
	switch waits := sim.OpenWaits(r.Records); {
	case r.Status == engine.Succeeded:
		return "the job succeeded"
	case r.Failure != nil:
		return fmt.Sprintf("%s (%s)", cmp.Or(r.Failure.Detail, r.Failure.Message), r.Failure.Class)
	case r.Status == engine.Paused && len(questions) > 0:
		return fmt.Sprintf("the job asks %q, and answers has nothing for %q", questions[0].Text, questions[0].Base())
	case r.Status == engine.Parked && len(waits) > 0:
		return fmt.Sprintf("the job waits for the signal %s under the key %q", strings.Join(waits[0].Names, " or "), waits[0].Key)
	}
	return fmt.Sprint(r.Err)
}

// pathOf has each visit as it began, so one that failed is there too.
func pathOf(r *sim.Report) []string {
	path := []string{}
	for _, e := range r.Events {
		if e.Kind == events.NodeStarted {
			path = append(path, e.Node)
		}
	}
	return path
}

// judgeRequests holds a list to the node's calls one by one, and a mapping to each of them.
func judgeRequests(name, wants *yaml.Node, all []call) (problems []Problem) {
	path := "requests." + name.Value
	calls := slices.DeleteFunc(slices.Clone(all), func(c call) bool { return !matches(name.Value, c.task) })
	listed := wants.Kind == yaml.SequenceNode
	if listed && len(calls) != len(wants.Content) {
		return []Problem{{Line: name.Line, Problem: path + " differs in number", Path: path, Want: jsonx.Must(len(wants.Content)), Got: jsonx.Must(len(calls))}}
	} else if !listed && len(calls) == 0 {
		return []Problem{problemf(name.Line, "%q made no request", name.Value)}
	}
	for i, c := range calls {
		want, at := wants, path
		if listed {
			want = wants.Content[i]
		}
		if listed || len(calls) > 1 {
			at += fmt.Sprintf("[%d]", i)
		}
		if problems = append(problems, judgeRequest(at, want, c)...); !listed && problems != nil {
			break // its retries would say the same
		}
	}
	return problems
}

func judgeRequest(path string, want *yaml.Node, c call) (problems []Problem) {
	for key, value := range pairs(want) {
		part, has := c.Parts[key.Value]
		got := gjson.ParseBytes(jsonx.Must(part))
		switch {
		case !has:
			problems = append(problems, problemf(key.Line, "%s is %s, which has no %s; use %s", path, c.Kind, key.Value, strings.Join(slices.Sorted(maps.Keys(c.Parts)), ", ")))
		case key.Value == "headers":
			for name, text := range pairs(value) {
				if text.Kind == yaml.ScalarNode && text.Tag != yamldoc.Null { // a header is text, even one that looks like a number
					text = &yaml.Node{Kind: yaml.ScalarNode, Tag: yamldoc.String, Value: text.Value, Line: text.Line}
				}
				problems = append(problems, compareNamed(path+".headers."+name.Value, text, got.Map()[strings.ToLower(name.Value)])...)
			}
		default:
			problems = append(problems, compare(path+"."+key.Value, value, got)...)
		}
	}
	return problems
}

// leftOver finds the answers, signals and cancel that did nothing, unless the case expects that.
func (c *testCase) leftOver(r *sim.Report) (problems []Problem) {
	for _, key := range c.answerKeys {
		if slices.Contains(r.Unused, key.Value) {
			problems = append(problems, problemf(key.Line, "an answer to %q is never asked for", key.Value))
		}
	}
	unread := []string{}
	for i, cue := range c.job.Cues {
		id := sim.SignalID(i)
		missed := slices.ContainsFunc(r.Missed, func(m sim.Cue) bool {
			return m.Signal == nil && cue.Signal == nil || m.Signal != nil && m.Signal.ID == id
		})
		switch {
		case cue.Signal == nil && missed:
			problems = append(problems, problemf(c.cueLines[i], "%v never came", cue))
		case cue.Signal == nil, !missed && !slices.ContainsFunc(r.Unread, func(s graph.Signal) bool { return s.ID == id }):
		case missed && (cue.At.Node != "" || cue.At.Call != ""): // unlike one that is late, it would never be sent
			problems = append(problems, problemf(c.cueLines[i], "the signal %q was to be sent %v, which never came", cue.Signal.Name, cue.At))
		case c.expect.unread == nil:
			problems = append(problems, problemf(c.cueLines[i], "no wait took the signal %q under the key %q; if that is right, add unread: [%[1]s] to expect",
				cue.Signal.Name, cmp.Or(cue.Signal.Key, c.job.ID)))
		default:
			unread = append(unread, cue.Signal.Name)
		}
	}
	if c.expect.unread != nil {
		problems = append(problems, compareWhole("unread", c.expect.unread, jsonx.Must(unread))...)
	}
	return problems
}
