//go:build unix

package main

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/jobs"
)

// The run itself needs an earlier release and some minutes, so these tests only keep its parts from rotting.

func TestTheGraphLoads(t *testing.T) {
	if _, err := graphfile.Load([]string{"order.yaml"}, graphfile.Options{WithoutEnv: true}); err != nil {
		t.Fatal(err)
	}
}

func TestTheJudgeFindsEachViolation(t *testing.T) {
	killed := kill{"old-2", time.Now()}
	repeat := func(node int, change func(*call)) func(*evidence) {
		return func(e *evidence) {
			e.calls = slices.Insert(e.calls, node, e.calls[node])
			change(&e.calls[node])
		}
	}
	die := func(class failure.Class, worker string) func(*evidence) {
		return func(e *evidence) {
			e.before = jobs.Record{Status: jobs.Dead, Failure: &failure.Summary{Class: class, Node: "notify"}, EndedAt: killed.at.Add(time.Second)}
			e.calls[charge].worker = worker
		}
	}
	for name, c := range map[string]struct {
		change func(*evidence)
		want   rule
	}{
		"a good job":                {func(*evidence) {}, ""},
		"a retry":                   {repeat(charge, func(c *call) { c.status = 503 }), ""},
		"a repeat after the kill":   {repeat(charge, func(c *call) { c.worker = killed.worker }), ""},
		"a doubt after the kill":    {die(failure.InDoubt, killed.worker), ""},
		"a doubt after a drain":     {die(failure.InDoubt, "old-1"), wrongDeath},
		"another death":             {die(failure.UnknownGraph, killed.worker), wrongDeath},
		"a repeat after a drain":    {repeat(charge, func(*call) {}), ranAgain},
		"a repeat under a new key":  {repeat(charge, func(c *call) { c.status, c.key = 503, "other" }), twoKeys},
		"a second notice":           {repeat(notify, func(c *call) { c.worker = killed.worker }), sentTwice},
		"no record":                 {func(e *evidence) { e.before, e.after = jobs.Record{}, jobs.Record{} }, lost},
		"a job that does not end":   {func(e *evidence) { e.before.Status = jobs.Waiting }, stuck},
		"a replay that does not":    {func(e *evidence) { e.after.Status = jobs.Dead }, stuck},
		"a node that did not run":   {func(e *evidence) { e.calls = slices.Delete(e.calls, notify, notify+1) }, wrongEnd},
		"a result that was dropped": {func(e *evidence) { e.calls[ship].after = "" }, wrongEnd},
	} {
		done := jobs.Record{Status: jobs.Succeeded, Output: []byte(`{"mark": "finish"}`)}
		e, after := evidence{job: 4, before: done, after: done}, ""
		for node, mark := range nodeNames {
			e.calls, after = append(e.calls, call{node: node, status: http.StatusOK, worker: "old-1", after: after, replyMark: mark}), mark
		}
		c.change(&e)
		var v verdict
		if v.weigh(e, killed); c.want == "" && len(v.violations) > 0 || c.want != "" && (len(v.violations) != 1 || v.count(c.want) != 1) {
			t.Errorf("%s: got %v, want %q", name, v.violations, c.want)
		}
	}
}
