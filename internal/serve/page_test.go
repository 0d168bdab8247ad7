package serve

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

func TestPageSignsInAndShowsEmptyAndErrorStates(t *testing.T) {
	r := newRig(t, tokens)
	b := r.browse()
	b.sees("Sign in")
	b.write(tokens.ProducerToken + "\r")
	b.sees("That is the producers' token. This page needs the operator's.")
	b.write("guess\r")
	b.sees("That token is wrong")
	b.lacks("Authorization")
	b.shoot("sign-in")
	b.write(tokens.OperatorToken + "\r")
	b.sees("No queues yet")
	b.shoot("empty")
	for key, want := range map[string]string{
		"2": "No jobs", "3": "No dead letters", "4": "No open questions", "5": "No effect is in doubt", "6": "No dependency is in use", "7": "No replays",
	} {
		b.keys(key)
		b.sees(want)
	}
	b.keys("/")
	b.write("nobody\r")
	b.sees("None match this search")
	b.open("#/job?id=nobody")
	b.sees("nobody is unknown or still queued")
	b.keys("?")
	b.sees("Keyboard shortcuts")
	b.press("Close")

	r.enqueue("order", "a", order{})
	b.press("Queues")
	b.sees("1 ready", "No worker serves this queue")
	b.press("Pause")
	b.fill("Your name", "ana\r")
	b.sees("queue paused")

	r.NATS.Stop()
	b.sees("Not updated since", "NATS is unreachable", "1 ready")
	b.shoot("outage")
	r.NATS.Start()
	b.until("the outage to end", func() bool { return !strings.Contains(b.text(), "Not updated") })
	b.press("Resume")
	b.press("Resume")
	b.sees("Resumed default.", "No worker serves this queue")
	r.stop()
	b.keys("2")
	b.sees("This view cannot be loaded", "cairn serve does not answer")
}

// A request that is on its way when NATS goes down gets no reply, so it lasts as long as a request may.
func TestPageAsksAgainWithinSecondsAfterASlowRequest(t *testing.T) {
	b := newRig(t, Access{}).browse()
	b.sees("No queues yet")
	// Only microtasks run while the clock and the timer are fake, so the page's own polls never meet them.
	const restAfter = `import(new URL("live.js", document.querySelector("script").src)).then(async ({ poll }) => {
		const [now, timer, stop] = [Date.now, setTimeout, new AbortController()];
		let time = 0, rest;
		Date.now = () => time;
		window.setTimeout = (wake, ms) => { rest = ms; stop.abort(); wake(); };
		await poll(() => { time += 1000 * parseFloat(%s); }, stop.signal);
		[Date.now, window.setTimeout] = [now, timer];
		return rest;
	})`
	for took, want := range map[time.Duration]time.Duration{0: 2 * time.Second, time.Second: 4 * time.Second, requestLimit: 8 * time.Second} {
		if got := time.Duration(evaluate[int](b, restAfter, took.String())) * time.Millisecond; got != want {
			t.Errorf("after a request of %s the page rests for %s, want %s", took, got, want)
		}
	}
}

func TestPageAnswersQuestionsAndHoldsDependencies(t *testing.T) {
	r := newRig(t, Access{})
	shop, graph := newShop()
	r.work(graph)
	r.enqueue("order", "order-7", order{Total: 82_000})
	r.enqueue("order", "order-8", order{Total: 51_000})
	b := r.browse()

	b.press("Dependencies")
	b.press("Hold by name")
	b.keys("mail\r") // held back, since the page has no name yet
	b.fill("Your name", "ana\r")
	b.sees("Held by ana")
	b.shoot("dependencies")

	b.press("Questions")
	b.sees("Charge 82000 cents?", "Charge 51000 cents?")
	b.shoot("questions")
	b.pressIn("order-7", "Answer")
	b.tick("Yes")
	b.press("Edit the state")
	b.fill("Set", `{"total": 9007199254740993,}`)
	b.press("Send the answer")
	b.sees("Set is not JSON")
	b.shoot("answer")
	b.fill("Set", `{"total": 9007199254740993}`)
	b.press("Send the answer")
	r.reaches("order-7", jobs.Waiting)

	b.pressIn("order-8", "order-8")
	b.press("Cancel job…")
	b.press("Cancel the job")
	r.reaches("order-8", jobs.Cancelled)

	b.press("Jobs")
	b.sees("order-7 waiting", "order-8 cancelled", "email waits for the dependency mail")
	b.shoot("jobs")
	b.keys("jj\r")
	b.sees(`"total": 9007199254740993`, "✓ charge done", "◷ email waiting", "close not yet")
	b.shoot("job-waiting")

	b.press("Dependencies")
	b.press("Release")
	b.press("Release")
	r.reaches("order-7", jobs.Succeeded)
	if n := shop.count("charge"); n != 1 {
		t.Errorf("%d charges, want 1", n)
	}
}

// tangle has a loop, a node that leads to itself, an edge that skips columns, and two error handlers.
func tangle(release <-chan struct{}) *pipeline.Graph[order] {
	g := pipeline.New[order]("agent")
	node := func(name string) *pipeline.Node[order] {
		return g.Node(name, func(context.Context, *order) error { return nil })
	}
	never := func(order) bool { return false }
	plan, search, review, publish := node("plan"), node("search"), node("review"), node("publish")
	draft := g.Node("draft_the_answer", func(ctx context.Context, _ *order) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	g.Start(plan)
	plan.When(never, publish).Else(search)
	search.When(never, search).Else(draft)
	draft.OnError(node("apologise"), failure.Invalid).Then(review)
	review.When(never, plan).Else(publish)
	g.OnError(node("escalate"))
	return g
}

func TestPageDrawsAGraphWithLoops(t *testing.T) {
	r := newRig(t, Access{})
	release := make(chan struct{})
	r.work(tangle(release))
	r.enqueue("agent", "ticket-1", json.RawMessage("{}"))
	b := r.browse()
	b.open("#/job?id=ticket-1")
	b.sees("✓ search done", "▶ draft_the_answer running", "review not yet")
	b.shoot("job-running")

	type box struct{ Left, Right, Top, Bottom float64 }
	boxes := evaluate[[]box](b, `[...document.querySelectorAll(".node")].map((node) => node.getBoundingClientRect().toJSON())`)
	shape := read[struct{ Nodes, Edges []json.RawMessage }](r.operator.get("/api/v1/graphs/agent/1"))
	// The edge to the graph's own handler comes from no node.
	if edges := evaluate[int](b, `document.querySelectorAll(".edge").length`); len(boxes) != len(shape.Nodes) || edges != len(shape.Edges)-1 {
		t.Errorf("drew %d nodes and %d edges of %s", len(boxes), edges, jsonx.Must(shape))
	}
	for i, a := range boxes {
		for _, b := range boxes[:i] {
			if a.Left < b.Right && b.Left < a.Right && a.Top < b.Bottom && b.Top < a.Bottom {
				t.Errorf("nodes overlap: %v and %v", a, b)
			}
		}
	}
	close(release)
	b.sees("succeeded", "✓ publish done", "apologise not taken")
}

func TestPageMayLoadOnlyItsOwnFiles(t *testing.T) {
	r := newRig(t, tokens)
	for path, kind := range map[string]string{"/": "text/html", "/page/app.js": "text/javascript", "/page/base.css": "text/css"} {
		header := r.as("").get(path).want(http.StatusOK).header
		if got := header.Get("Content-Type"); got != kind+"; charset=utf-8" {
			t.Errorf("%s is %s, want %s", path, got, kind)
		}
		if got := header.Get("Content-Security-Policy"); got != policy {
			t.Errorf("%s has the policy %q", path, got)
		}
	}
	r.as("").get("/openapi.yaml").want(http.StatusOK, "openapi: 3")
}
