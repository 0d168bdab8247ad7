package graphtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
)

// provider plays every server that a job calls, for one case at a time.
//
// In a case's first run, the calls get a stub's replies in order, and the provider notes which place got which. The runs
// of a sweep get replies by place, so a call that a crash repeats does not move the others along.
type provider struct {
	mu          sync.Mutex
	own, shared stubs
	given       map[place]*stubReply
	taken       map[*stub]int
	run         *run
	undisturbed *run     // set during a sweep
	mistake     *Problem // the first call that no stub could answer
}

// place names a call alike in every run of a job.
type place struct {
	attempt
	reconcile bool
	n         int // among those of its try, as after a redirect
}

type attempt struct {
	path, round string
	number      int
}

// run is what the provider has seen of one run.
type run struct {
	calls    []call
	inTry    map[tryCalls]int
	last     map[string]*stubReply // by the task's path
	accepted map[string]call       // the last that succeeded, likewise
}

type tryCalls struct {
	try       *graph.Try
	reconcile bool
}

type call struct {
	graphfile.Sent
	task  string // as a test file names it: "ship[2]/label"
	place place
	reply *stubReply
}

func (p *provider) beginCase(own, shared stubs) {
	p.beginRun()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.own, p.shared, p.given, p.taken, p.undisturbed, p.mistake = own, shared, map[place]*stubReply{}, map[*stub]int{}, nil, nil
}

func (p *provider) beginSweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.undisturbed = p.run
}

func (p *provider) beginRun() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run = &run{inTry: map[tryCalls]int{}, last: map[string]*stubReply{}, accepted: map[string]call{}}
}

// stuck reports the first call that no stub could answer.
func (p *provider) stuck(caseLine int) []Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mistake == nil {
		return nil
	}
	p.mistake.Line = cmp.Or(p.mistake.Line, caseLine)
	return []Problem{*p.mistake}
}

var errNoStub = &failure.Error{Class: failure.Structural, Message: "the test has no stub for this call", Outcome: failure.DidNotHappen}

// standIn is a graphfile.StandIn.
func (p *provider) standIn(ctx context.Context, sent graphfile.Sent) (reply.Reply, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, asks := graph.TryFrom(ctx), graphfile.IsReconcile(ctx)
	c := call{Sent: sent, task: taskName(t, sent.Kind, asks), place: place{attempt{t.Path, t.Round, t.Attempt}, asks, p.run.inTry[tryCalls{t, asks}]}}
	p.run.inTry[tryCalls{t, asks}]++
	if asks && p.undisturbed != nil {
		if got, known := p.lookUp(c); known {
			found, err := got.give(sent.Kind)
			if sent.Parts["method"] == http.MethodHead {
				found.Body = nil
			}
			return found, err
		}
	}
	if c.reply = p.choose(c); c.reply == nil {
		p.mistake = cmp.Or(p.mistake, new(p.missing(c)))
		return reply.Reply{}, errNoStub
	} else if why := c.reply.misfit(sent); why != "" {
		p.mistake = cmp.Or(p.mistake, new(problemf(c.reply.spec.Line, "%q makes %s, %s", c.task, sent.Kind, why)))
		return reply.Reply{}, errNoStub
	}
	if p.run.calls = append(p.run.calls, c); !asks {
		if p.run.last[t.Path] = c.reply; c.succeeded() {
			p.run.accepted[t.Path] = c
		}
	}
	return c.reply.give(sent.Kind)
}

func (c call) succeeded() bool { return c.reply.err == nil && reply.Succeeded(c.reply.Status) }

// taskName gives an agent's calls to its model the name of the agent's own node.
func taskName(t *graph.Try, kind graphfile.SentKind, reconcile bool) string {
	name := t.Node
	if kind == graphfile.SentModel && t.Graph.Inner {
		return strings.TrimSuffix(name, "/"+t.NodeName)
	} else if t.Index >= 0 {
		name += fmt.Sprintf("[%d]", t.Index)
	}
	if reconcile {
		name += "/" + reconcileName
	}
	return name
}

// choose returns nil if there is no stub.
func (p *provider) choose(c call) *stubReply {
	s := cmp.Or(p.own.find(c.task), p.shared.find(c.task))
	switch {
	case s == nil:
		return nil
	case p.given[c.place] != nil:
		return p.given[c.place]
	case p.undisturbed == nil:
		next := s.replies[min(p.taken[s], len(s.replies)-1)]
		p.given[c.place], next.used = next, true
		p.taken[s]++
		return next
	}
	// Only a disturbance leads here. The provider goes on as it ended undisturbed.
	return cmp.Or(p.undisturbed.last[c.place.path], s.replies[len(s.replies)-1])
}

var notFound = &stubReply{Reply: reply.Reply{Status: http.StatusNotFound, Header: http.Header{}}}

// lookUp answers, from what the provider has done, a reconcile that only a disturbance has caused.
func (p *provider) lookUp(c call) (_ *stubReply, known bool) {
	done, happened := p.run.accepted[c.place.path]
	stubbed := p.given[c.place] != nil
	if happened && (!stubbed || done.place.attempt == c.place.attempt) {
		return done.reply, true
	}
	return notFound, !stubbed
}

func (p *provider) missing(c call) Problem {
	what := string(c.Kind)
	if c.Kind == graphfile.SentHTTP {
		what = fmt.Sprint(c.Parts["method"], " ", c.Parts["url"])
	} else if to := cmp.Or(c.Parts["subject"], c.Parts["task"], c.Parts["graph"]); to != nil {
		what += fmt.Sprintf(", %s", to)
	}
	fix, example := "add one", kinds[c.Kind].example
	if c.Parts["method"] == http.MethodHead {
		example = "{status: 200}"
	}
	if p.undisturbed != nil {
		fix = "a cancel or a delay in the sweep leads to it, so add one at the top of the file and, unless it is for an undo, a case that uses it"
	}
	return problemf(0, "%q makes a call that has no stub (%s); %s:\nstubs:\n  %s: %s", c.task, what, fix, record.AnyItem(c.task), example)
}

// taker is a sim.Job's OtherTaker.
func (p *provider) taker(name string) sim.Taker {
	return func(ctx context.Context, input json.RawMessage, _ string) (json.RawMessage, error) {
		got, err := p.standIn(ctx, graphfile.Sent{Kind: sentTask, Parts: map[string]any{"task": name, "input": input}})
		return got.Body, err
	}
}

// enqueue is a sim.Job's Enqueue.
func (p *provider) enqueue(ctx context.Context, child graph.Child) error {
	parts := map[string]any{"graph": child.Graph, "input": child.Input, "id": child.ID, "queue": child.Queue}
	_, err := p.standIn(ctx, graphfile.Sent{Kind: sentEnqueue, Parts: parts})
	return err
}

// repeats finds what a provider would have done more often in this run than in the undisturbed one.
func (p *provider) repeats(*sim.Report) (problems []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	want, got := p.undisturbed.changes(), p.run.changes()
	for _, path := range slices.Sorted(maps.Keys(got)) {
		if calls := got[path]; len(calls) > max(len(want[path]), 1) {
			problems = append(problems, fmt.Sprintf("%q sends %s %s again, with no idempotency key that the provider knows; "+
				"give the node effect: keyed or at_most_once, or its stub harmless: true", calls[0].task, calls[0].Parts["method"], calls[0].Parts["url"]))
		}
	}
	return problems
}

// changes has the POSTs and PATCHes that a provider would have carried out, by their tasks' paths. HTTP lets every other method be repeated.
func (r *run) changes() map[string][]call {
	byPath, keys := map[string][]call{}, map[string]bool{}
	for _, c := range r.calls {
		if method := c.Parts["method"]; method != http.MethodPost && method != http.MethodPatch || !c.succeeded() || c.place.reconcile || c.reply.harmless {
			continue
		}
		if key := c.Parts["headers"].(map[string]string)["idempotency-key"]; key == "" || !keys[key] {
			byPath[c.place.path], keys[key] = append(byPath[c.place.path], c), true
		}
	}
	return byPath
}
