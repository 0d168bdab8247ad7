package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

func TestABareClientsJobSurvivesTwo503s(t *testing.T) {
	s := newSite(t, order)
	s.provider.fail("charge", 503, 503)
	replies, err := s.NATS.Connect().SubscribeSync("cairn.results.mine")
	must(t, err)
	s.publish("order", `{"item": "tea"}`, nats.Header{"Nats-Msg-Id": {"o-1"}, "Cairn-Reply-To": {replies.Subject}})
	worker := s.worker()

	wantJSON(t, "the output", s.settled("o-1", jobs.Succeeded).Output, `{"item": "tea", "receipt": "charge-3"}`)
	s.provider.want(3, 1)
	reply, err := replies.NextMsg(testenv.Patience)
	must(t, err)
	wantText(t, string(reply.Data), `"id":"o-1"`, `"status":"succeeded"`)
	worker.Await(`"job":"o-1"`, `"graph":"order"`, `"node":"charge"`, `"attempt":2`, `"class":"transient"`)
	decodeLines[map[string]any](t, worker.Stop(syscall.SIGTERM).Stderr) // off a terminal, every line is JSON
}

func TestAPermanentFailureGetsOneCall(t *testing.T) {
	for status, class := range map[int]failure.Class{400: failure.Invalid, 401: failure.Auth} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			s := newSite(t, order)
			s.provider.fail("charge", status)
			s.publish("order", "{}", nats.Header{"Cairn-Job-Id": {"o-1"}})
			s.worker()
			if f := s.settled("o-1", jobs.Dead).Failure; f.Class != class || f.Node != "charge" || f.Attempts != 1 {
				t.Errorf("the failure is %+v", f)
			}
			s.drained()
			s.provider.want(1, 0)
		})
	}
}

func TestAttemptsAreCountedAcrossRestarts(t *testing.T) {
	s := newSite(t, order)
	id := s.enqueue("order")
	for attempt := 1; attempt <= 3; attempt++ {
		draining := make(chan struct{})
		s.provider.on("charge", func(_ int, r *http.Request) int {
			select {
			case <-draining:
			case <-r.Context().Done():
			}
			return http.StatusServiceUnavailable
		})
		worker := s.worker()
		s.provider.await("charge", attempt)
		worker.Signal(syscall.SIGTERM)
		worker.Await("draining")
		close(draining)
		worker.Wait()
		s.provider.want(attempt, 0)
	}
	s.worker()
	if f := s.settled(id, jobs.Dead).Failure; f.Attempts != 3 || f.Class != failure.Transient {
		t.Errorf("the failure is %+v", f)
	}
	s.provider.want(3, 0)
}

func TestAnotherWorkerFinishesAKilledWorkersJob(t *testing.T) {
	s := newSite(t, order)
	s.provider.hold("ship")
	id := s.enqueue("order")
	first := s.worker("--lease", "1s")
	s.provider.await("ship", 1)
	first.Stop(syscall.SIGKILL)
	s.worker("--lease", "1s")

	wantJSON(t, "the output", s.settled(id, jobs.Succeeded).Output, `{"receipt": "charge-1"}`)
	s.provider.want(1, 2)
}

func TestOneIDRunsOnceAlsoAfterNATSRestarts(t *testing.T) {
	s := newSite(t, order)
	s.enqueue("order", `{"try": 1}`, "--id", "o-1")
	s.enqueue("order", `{"try": 2}`, "--id", "o-1")
	s.worker()
	s.settled("o-1", jobs.Succeeded)
	s.drained()

	s.NATS.Stop()
	s.NATS.Start()
	record := decode[jobs.Record](t, s.enqueue("order", `{"try": 3}`, "--id", "o-1", "--wait"))
	s.drained()
	wantJSON(t, "the output", record.Output, `{"try": 1, "receipt": "charge-1"}`)
	s.provider.want(1, 1)
}

func TestANodeThatTakesTenLeasesRunsOnce(t *testing.T) {
	const lease = time.Second
	s := newSite(t, order)
	s.provider.on("charge", func(int, *http.Request) int {
		time.Sleep(10 * lease)
		return http.StatusOK
	})
	s.worker("--lease", lease.String())
	s.worker("--lease", lease.String())
	s.settled(s.enqueue("order"), jobs.Succeeded)
	s.provider.want(1, 1)
}

func TestOnlyOperatorsSeeTheRawError(t *testing.T) {
	s := newSite(t, order)
	s.provider.fail("charge", 503, 400)
	conn := s.NATS.Connect()
	overheard, err := conn.SubscribeSync("cairn.>")
	must(t, err)
	must(t, conn.Flush())
	worker := s.worker("--node-events")
	s.publish("order", `{"item": "tea"}`, nats.Header{"Cairn-Job-Id": {"o-1"}, "Cairn-Reply-To": {"cairn.results.mine"}})

	waited := s.Command("enqueue", "order", "--id", "o-1", "--wait").Run(t)
	if r := decode[jobs.Record](t, waited.Stdout); waited.Status != 1 || r.Status != jobs.Dead || r.State != nil {
		t.Errorf("enqueue --wait gave %+v", waited)
	}
	asked, err := conn.Request("cairn.api.job.get", []byte(`{"id": "o-1"}`), testenv.Patience)
	must(t, err)
	wantText(t, string(asked.Data), "HTTP 400")
	public := waited.Stdout + waited.Stderr + string(asked.Data)
	for !strings.Contains(public, ".job_ended") {
		msg, err := overheard.NextMsg(testenv.Patience)
		must(t, err)
		public += fmt.Sprintln(msg.Subject, msg.Header, string(msg.Data))
	}
	wantText(t, public, ".retry", "cairn.results.mine", "cairn.dead.")
	if strings.Contains(public, secret) || strings.Contains(public, `"state"`) {
		t.Errorf("a producer could see the raw error or the state:\n%s", public)
	}

	wantText(t, s.show("o-1").Failure.Detail, secret)
	wantText(t, s.cairn("job", "show", "o-1"), secret, "cairn dlq replay o-1")
	worker.Await("job dead-lettered", secret)
}

func TestADrainLetsANodeFinishAndRecordsItsReason(t *testing.T) {
	s := newSite(t, order)
	release := s.provider.hold("charge")
	id := s.enqueue("order")
	worker := s.worker()
	s.provider.await("charge", 1)
	worker.Signal(syscall.SIGTERM)
	worker.Await("draining", "received SIGTERM")
	release()
	if result := worker.Wait(); result.Status != 0 {
		t.Errorf("the drain ended with exit status %d", result.Status)
	}
	s.provider.want(1, 0)
	recorded := func(e events.Event) bool {
		return e.Kind == events.HandedBack && strings.Contains(e.Message, "SIGTERM")
	}
	if r := s.show(id); r.Status != jobs.Queued || !slices.ContainsFunc(r.History, recorded) {
		t.Errorf("the job is %s, with the history %+v", r.Status, r.History)
	}
	s.worker()
	s.settled(id, jobs.Succeeded)
	s.provider.want(1, 1)
}

func TestBadBodiesAreDeadLetteredWithTheirBytes(t *testing.T) {
	s := newSite(t, order)
	bodies := []string{"", "tea", "[1]", "null", `{"a": 1`, `{"a": 1}{"a": 2}`, "{\"a\": \"\xff\"}", "\x00\x1b[2J",
		strings.Repeat(`{"a":`, 201) + "1" + strings.Repeat("}", 201)}
	for i, body := range bodies {
		s.publish("order", body, nats.Header{"Cairn-Job-Id": {fmt.Sprint("bad-", i)}})
	}
	s.worker()
	s.settled(s.enqueue("order"), jobs.Succeeded)
	for i := range bodies {
		if f := s.settled(fmt.Sprint("bad-", i), jobs.Dead).Failure; f.Class != failure.Invalid {
			t.Errorf("body %d failed with %+v", i, f)
		}
	}
	dead := s.stream("CAIRN_DEAD")
	if n := s.messages("CAIRN_DEAD"); n != len(bodies) {
		t.Fatalf("there are %d dead letters for %d bodies", n, len(bodies))
	}
	for sequence := range uint64(len(bodies)) {
		entry, err := dead.GetMsg(t.Context(), sequence+1)
		must(t, err)
		var i int
		_, err = fmt.Sscanf(entry.Header.Get("Cairn-Job-Id"), "bad-%d", &i)
		must(t, err)
		if string(entry.Data) != bodies[i] {
			t.Errorf("the dead letter holds %q, want %q", entry.Data, bodies[i])
		}
	}
	s.provider.want(1, 1)
}

func TestMainRunsGoGraphs(t *testing.T) {
	s := newSite(t)
	worker := s.Command("internal/test/e2e/testdata/goworker", "--listen", "127.0.0.1:0").With("CAIRN_QUEUE=a,b").Start(t)
	address := decode[map[string]string](t, worker.Await("serving /healthz"))["address"]

	wrong := s.enqueue("double", `{"n": "three"}`, "--queue", "a")
	if r := s.settled(wrong, jobs.Dead); r.Failure.Class != failure.Invalid || string(r.Input) != `{"n":"three"}` {
		t.Errorf("input of the wrong type gave %+v for %s", r.Failure, r.Input)
	}
	right := s.enqueue("double", `{"n": 4611686018427387903}`, "--queue", "b")
	wantJSON(t, "the output", s.settled(right, jobs.Succeeded).Output, `{"n": 9223372036854775806}`)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		testenv.Eventually(t, path, func() bool { return status(t, "http://"+address+path) == http.StatusOK })
	}
	if result := worker.Stop(syscall.SIGINT); result.Status != 0 || result.Stdout != "" {
		t.Errorf("the worker ended with %+v", result)
	}
}

func status(t *testing.T, url string) int {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode
}

func TestAGoWorkerRunsItsHooks(t *testing.T) {
	s := newSite(t)
	worker := s.Command("internal/test/e2e/testdata/goworker").With("WITH_HOOKS=1").Start(t)
	worker.Await(`level=INFO msg="worker started"`)
	s.settled(s.enqueue("double", `{"n": 1}`), jobs.Dead)
	worker.Await("msg=hook", "no tenant")
	if result := worker.Stop(os.Interrupt); result.Status != 0 || result.Stderr != "" {
		t.Errorf("not every line went to the service's logger: %+v", result)
	}
}
