package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
)

// reader is a browser's EventSource, which keeps what it has had over its connections.
type reader struct {
	caller
	job, last string
	lines     *bufio.Scanner
	hangUp    func()
	got       []events.Event
	raw, text string
}

func (c caller) watch() *reader {
	r := &reader{caller: c, job: "j"}
	r.connect()
	return r
}

func (r *reader) connect() {
	r.t.Helper()
	answer := must((&http.Client{Timeout: testenv.Patience}).Do(r.with("Accept", eventsType).with("Last-Event-ID", r.last).request(http.MethodGet, byID("/api/v1/job/events", r.job), ""))) //nolint:bodyclose // hangUp does
	r.lines, r.hangUp = bufio.NewScanner(answer.Body), func() { answer.Body.Close() }
	if r.t.Cleanup(r.hangUp); answer.Header.Get("Content-Type") != "text/event-stream" {
		r.t.Fatalf("the stream's status is %d", answer.StatusCode)
	}
}

// until reads up to an event of a kind, or until the text is whole.
func (r *reader) until(kind events.Kind, text string) {
	r.t.Helper()
	for r.lines.Scan() {
		r.raw += r.lines.Text() + "\n"
		field, value, _ := strings.Cut(r.lines.Text(), ": ")
		var e events.Event
		if field == "id" {
			r.last = value
		}
		if field != "data" || json.Unmarshal([]byte(value), &e) != nil {
			continue
		}
		if p, is := record.PieceOf(&e); !is {
			r.got = append(r.got, e)
		} else if r.text += p.Text; p.Offset+len(p.Text) != len(r.text) {
			r.t.Errorf("the piece %+v does not end the text %q", p, r.text)
		}
		if e.Kind == kind && r.text == text {
			return
		}
	}
	r.t.Fatalf("the stream closed before %s, with the text %q:\n%s", kind, r.text, r.raw)
}

// story leaves out the events that only a live reader gets.
func (r *reader) story() (story []string) {
	for _, e := range r.got {
		if e.Kind != events.JobStarted && e.Kind != events.NodeStarted {
			story = append(story, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Node, e.Status)))
		}
	}
	return story
}

type chat struct{}

// chatGraph fails once, streams the words that it is sent, and then asks.
func chatGraph(words <-chan string) *pipeline.Graph[chat] {
	g := pipeline.New[chat]("chat")
	g.Start(g.Node("flaky", func(ctx context.Context, _ *chat) error {
		if pipeline.Current(ctx).Attempt == 1 {
			return failure.Mark(failure.Transient, errors.New("raw error"))
		}
		return nil
	})).Then(g.Node("reply", func(ctx context.Context, _ *chat) (err error) {
		p := events.Piece{Turn: 1}
		for p.Text = range words {
			err, p.Offset = errors.Join(err, pipeline.Progress(ctx, p)), p.Offset+len(p.Text)
		}
		return err
	})).Then(g.Node("rate", func(ctx context.Context, _ *chat) error {
		_, err := pipeline.Ask(ctx, pipeline.Question[bool]{Text: "Good?"})
		return err
	}))
	return g
}

func TestAReaderThatJoinsLateOrComesBackMissesNothing(t *testing.T) {
	r, words := newRig(t, tokens), make(chan string)
	steady := r.producer.watch()
	r.work(chatGraph(words))
	r.enqueue("chat", "j", map[string]any{})
	words <- "The refund "
	words <- "is é\n"
	steady.until(events.Progress, "The refund is é\n")

	late, flaky := r.producer.watch(), r.producer.watch()
	late.until(events.Progress, "The refund is é\n")
	flaky.until(events.Progress, "The refund is é\n")
	flaky.hangUp()
	words <- "approved"
	flaky.connect()
	flaky.until(events.Progress, "The refund is é\napproved")
	flaky.hangUp()
	words <- "."
	close(words)
	const whole = "The refund is é\napproved."
	steady.until(events.JobPaused, whole)
	flaky.connect()
	flaky.until(events.JobPaused, whole)
	flaky.hangUp()
	flaky.connect()
	r.operator.with("Cairn-Operator", "ana").post(byID("/api/v1/job/resume", "j"), `{"answer": true}`).want(http.StatusOK)

	want := []string{"retry flaky", "node_completed flaky", "node_completed reply", "job_paused paused", "resumed rate", "node_completed rate", "job_ended succeeded"}
	for name, reader := range map[string]*reader{"steady": steady, "late": late, "flaky": flaky} {
		reader.until(events.JobEnded, whole)
		// A node's end may reach a reader late, if its worker had yet to hear of that.
		if got := reader.story(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || name != "steady" && !slices.Equal(got, want) {
			t.Errorf("the %s reader got\n%q\nwant\n%q", name, got, want)
		}
		if strings.Contains(reader.raw, "raw error") || strings.Contains(reader.raw, "ana") {
			t.Errorf("a producer got\n%s", reader.raw)
		}
	}
	r.producer.with("Last-Event-ID", flaky.last).get(byID("/api/v1/job/events", "j")).want(http.StatusNoContent)
	r.producer.get(byID("/api/v1/job/events", "j") + "&after=nonsense").want(http.StatusBadRequest)
	after := r.operator.watch()
	if after.until(events.JobEnded, whole); !strings.Contains(after.raw, "ana") {
		t.Errorf("an operator got\n%s", after.raw)
	}
}

func TestAStreamGivesATasksLastProgressOnceAndOutlivesAnEarlierDeath(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), taskFile)
	r.brings("doc", "j", `{}`, jobs.Waiting)
	finish := func(token, outcome string) {
		r.operator.post("/api/v1/tasks/finish", fmt.Sprintf(`{"token": %q, %s}`, token, outcome)).want(http.StatusOK)
	}
	finish(r.operator.takeOne().Token, `"error": {"class": "auth", "message": "raw error"}`)
	dead := r.producer.watch()
	if dead.until(events.JobEnded, ""); !strings.Contains(dead.raw, `"status":"dead"`) || strings.Contains(dead.raw, "raw error") {
		t.Errorf("the stream of a dead job is\n%s", dead.raw)
	}
	r.reaches("j", jobs.Dead)
	r.operator.post("/api/v1/dead-letters/replay", `{"select": {"ids": ["j"]}, "detach": true}`).want(http.StatusOK)
	token := r.operator.takeOne().Token
	r.operator.post("/api/v1/tasks/beat", fmt.Sprintf(`{"token": %q, "progress": "page 2"}`, token)).want(http.StatusOK)
	w := r.producer.watch()
	w.until(events.Progress, "")
	w.hangUp()
	w.connect()
	finish(token, `"result": 1`)
	if w.until(events.JobEnded, ""); strings.Count(w.raw, "page 2") != 1 || !strings.Contains(w.raw, `"succeeded"`) {
		t.Errorf("the stream is\n%s", w.raw)
	}
}

func TestAStreamFetchesThePiecesThatNATSHasLost(t *testing.T) {
	r, words := newRig(t, Access{}), make(chan string)
	close(words)
	r.work(chatGraph(words))
	r.brings("chat", "j", `{}`, jobs.Paused)

	// The test stands in for a worker whose second and last pieces get lost.
	conn, ns, began := r.NATS.Connect(), wire.Namespace("cairn"), time.Now()
	var mu sync.Mutex
	var kept []events.Event
	must(conn.Subscribe(ns.WatchNotice(), func(notice *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if after, asks := ns.TextWanted(notice); asks {
			for _, e := range kept {
				if e.At.After(after) {
					_ = notice.Respond(jsonx.Must(e))
				}
			}
			_ = notice.Respond(nil)
		}
	}))
	must(0, conn.Flush())
	w := r.producer.watch()
	publish := func(e events.Event, header nats.Header) {
		must(0, conn.PublishMsg(&nats.Msg{Subject: ns.Event("chat", wire.IDToken("j"), string(e.Kind)), Header: header, Data: jsonx.Must(e)}))
	}
	stream := func(text string, lost bool) {
		mu.Lock()
		defer mu.Unlock()
		n := len(kept)
		e := events.Event{Kind: events.Progress, At: began.Add(time.Duration(n) * time.Millisecond), Node: "reply", Data: jsonx.Must(events.Piece{Turn: 1, Offset: n, Text: text})}
		if kept = append(kept, e); !lost {
			publish(e, wire.PieceAfter(e.At.Add(-time.Millisecond)))
		}
	}
	stream("a", false)
	w.until(events.Progress, "a")
	stream("b", true)
	stream("c", false)
	w.until(events.Progress, "abc")
	stream("d", true)
	publish(events.Event{Kind: events.NodeCompleted, At: began.Add(time.Second), Node: "other"}, nil)
	w.until(events.NodeCompleted, "abcd")
}

func TestAStreamSaysWhenTheHistoryLacksWhatItsReaderMissed(t *testing.T) {
	r := newRig(t, Access{})
	r.workOn(r.provider(), `{name: long, start: a, nodes: {a: {set: {n: "${(.n // 0) + 1}"}, route: [{if: "${.n < 210}", to: a}, {to: b}]}, b: {ask: More}}}`)
	r.brings("long", "j", `{}`, jobs.Paused)
	w := r.producer.watch()
	w.until(events.JobPaused, "")
	w.hangUp()
	w.connect()
	r.operator.post(byID("/api/v1/job/resume", "j"), `{"answer": true}`).want(http.StatusOK)
	if w.until(events.JobEnded, ""); w.got[0].Kind != events.HistoryCut || strings.Count(w.raw, "history_cut") != 1 {
		t.Errorf("the reader got %q", w.story())
	}
}

func TestAStreamDoesNotEndWithoutTheTextOfAnOutage(t *testing.T) {
	r, words := newRig(t, Access{}), make(chan string)
	g := pipeline.New[chat]("chat")
	g.Start(g.Node("reply", func(ctx context.Context, _ *chat) (err error) {
		p := events.Piece{Turn: 1}
		for p.Text = range words {
			err, p.Offset = errors.Join(err, pipeline.Progress(ctx, p)), p.Offset+len(p.Text)
		}
		return err
	}))
	r.work(g)
	r.enqueue("chat", "j", map[string]any{})
	w := r.producer.watch()
	words <- "before "
	w.until(events.Progress, "before ")
	r.NATS.Stop()
	words <- "during"
	close(words)
	for w.lines.Scan() {
		if strings.Contains(w.lines.Text(), "job_ended") {
			t.Fatal("the stream has ended without its text")
		}
	}
	w.connect()
	r.NATS.Start()
	testenv.Eventually(t, "the whole stream", func() bool {
		body := ""
		for w.connect(); w.lines.Scan(); {
			body += w.lines.Text() + "\n"
		}
		if strings.Contains(body, "job_ended") && !strings.Contains(body, "during") {
			t.Fatalf("the stream is\n%s", body)
		}
		return strings.Contains(body, "job_ended")
	})
}
