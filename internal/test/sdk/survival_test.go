package sdk

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// In the cases whose effect is at_most_once, a task that was lost would be in doubt, and its job would not succeed.

func blockingPastALease(r *rig) {
	t := r.take(3)
	gate, open := r.gate()
	before := r.enqueue(object{"do": "hold", "gate": gate})
	t.awaitBegan(before)
	blocker := r.enqueue(object{"do": "block", "seconds": 5, "progress": []string{"about to block"}})
	r.front.await(r.T, "tasks/beat", "about to block")
	during := r.enqueue(object{"do": "echo"}) // for the take that is already out
	open()
	for _, id := range []string{before, blocker, during} {
		r.settled(id, jobs.Succeeded)
	}
	want(r.T, "runs", t.runs(), 3)
}

func serverRestart(r *rig) {
	t := r.take(2)
	firstGate, openFirst := r.gate()
	secondGate, openSecond := r.gate()
	first, second := r.enqueue(object{"do": "hold", "gate": firstGate}), r.enqueue(object{"do": "hold", "gate": secondGate})
	t.awaitBegan(first)
	t.awaitBegan(second)

	r.site.server.Stop(syscall.SIGKILL)
	openFirst()
	r.front.awaitMore(r.T, "tasks/finish", 18) // a quarter of a beat apart, so they outlast the lease
	r.site.serve(r.T)
	r.front.point(r.T, r.site.url)

	r.settled(first, jobs.Succeeded)
	r.front.awaitMore(r.T, "tasks/beat", 1)
	openSecond()
	r.settled(second, jobs.Succeeded)
	want(r.T, "runs", t.runs(), 2)
	want(r.T, "lines about the outage", strings.Count(t.Stderr(), "trying again"), 1)
}

// startHeld returns once the server has the progress of a task that a new taker holds.
func startHeld(r *rig) (t taker, id string, open func()) {
	stored := make(chan struct{}, 1)
	r.front.on("tasks/beat", func(n int, w http.ResponseWriter, _ *http.Request, pass func(http.ResponseWriter)) {
		pass(w)
		// The next beat is without the progress only if the server has confirmed it.
		if sent := r.front.sent("tasks/beat"); n > 1 && strings.Contains(sent[n-2], "page") && !strings.Contains(sent[n-1], "page") {
			stored <- struct{}{}
		}
	})
	gate, open := r.gate()
	t, id = r.take(1), r.enqueue(object{"do": "hold", "gate": gate, "fork": true, "progress": []object{{"page": 7}}})
	testenv.Receive(r, "the progress to be stored", stored)
	r.front.on("tasks/beat", nil)
	return t, id, open
}

func killedTaker(r *rig) {
	t, id, open := startHeld(r)
	t.Stop(syscall.SIGKILL) // which also waits for any child that shares its standard error
	r.take(1).awaitBegan(id)
	open()
	d := r.described(id)
	wantJSON(r.T, d.LastProgress, `{"page": 7}`)
	want(r.T, "the attempt", d.Attempt, 1)
}

func frozenTaker(r *rig) {
	if runtime.GOOS != "linux" {
		r.Skip("only on Linux can the Python SDK tell that its process is stopped")
	}
	t, id, open := startHeld(r)
	t.Signal(syscall.SIGSTOP)
	r.take(1).awaitBegan(id)
	t.Signal(syscall.SIGCONT)
	t.awaitStopped(id)
	t.Await("not accepted")
	open()
	wantJSON(r.T, r.described(id).LastProgress, `{"page": 7}`)
}

// lateTake holds a take's reply back, as a freeze of its taker would, until the task is no longer that taker's.
func lateTake(r *rig) {
	release := make(chan struct{})
	var held atomic.Bool
	r.front.on("tasks/take", func(_ int, w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		reply, late := httptest.NewRecorder(), time.After(4200*time.Millisecond)
		if pass(reply); strings.Contains(reply.Body.String(), "token") && !held.Swap(true) {
			<-late
			select {
			case <-release:
			case <-request.Context().Done():
			}
		}
		_, _ = w.Write(reply.Body.Bytes())
	})
	t := r.take(1)
	r.settled(r.enqueue(object{"do": "echo"}), jobs.Dead)
	close(release)
	r.settled(r.enqueue(object{"do": "echo"}), jobs.Succeeded)
	want(r.T, "runs", t.runs(), 1)
	t.Await("before its handler began")
}

func blockedTakerGivesBack(r *rig) {
	blocked := r.take(2)
	blocked.awaitBegan(r.enqueue(object{"do": "block", "seconds": 300, "after": 0.5}))
	blocked.Await(`"blocking"`)
	id := r.enqueue(object{"do": "echo"}) // for the take that is already out
	r.front.await(r.T, "tasks/finish", "unstarted")
	r.take(1)
	r.settled(id, jobs.Succeeded)
	want(r.T, "runs", blocked.runs(), 1)
}

func unreliableNetwork(r *rig) {
	r.front.on("tasks/take", func(n int, w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		unreliable(n+1, w, request, pass) // a 503 first
	})
	r.front.on("tasks/beat", func(n int, w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if n == 1 {
			<-request.Context().Done()
			return
		}
		pass(w)
	})
	r.front.on("tasks/finish", unreliable)
	gate, open := r.gate()
	t, id := r.take(1), r.enqueue(object{"do": "hold", "gate": gate, "progress": []string{"sent again"}})
	testenv.Eventually(r, "a beat after the one that hangs", func() bool { return len(r.front.sent("tasks/beat")) > 1 })
	wantText(r.T, r.front.sent("tasks/beat")[1], "sent again")
	open()
	r.settled(id, jobs.Succeeded)
	r.settled(r.enqueue(object{"do": "echo"}), jobs.Succeeded) // so the slot is free again
	want(r.T, "finishes", len(r.front.sent("tasks/finish")), 4)
	want(r.T, "runs", t.runs(), 2)
}

func sigtermDrains(r *rig) {
	// The signal comes while the reply that brings a second task is on its way.
	taken, signalled := make(chan struct{}), make(chan struct{})
	late := "late-" + r.name
	r.front.on("tasks/take", func(_ int, w http.ResponseWriter, _ *http.Request, pass func(http.ResponseWriter)) {
		reply := httptest.NewRecorder()
		pass(reply)
		if strings.Contains(reply.Body.String(), late) {
			close(taken)
			select {
			case <-signalled:
			case <-time.After(testenv.Patience):
			}
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	gate, open := r.gate()
	t, running := r.take(2), r.enqueue(object{"do": "hold", "gate": gate})
	t.awaitBegan(running)
	r.mustAsk("jobs", object{"graph": r.name, "id": late, "input": object{"do": "describe"}})
	testenv.Receive(r, "the second task to be taken", taken)
	r.front.on("tasks/take", nil)
	takes := len(r.front.sent("tasks/take"))
	t.Signal(syscall.SIGTERM)
	t.Await("stopping")
	close(signalled)

	r.front.await(r.T, "tasks/finish", `"unstarted":true`)
	open()
	want(r.T, "the exit status", t.Wait().Status, 0)
	want(r.T, "runs", t.runs(), 1)
	want(r.T, "takes", len(r.front.sent("tasks/take")), takes)
	r.settled(running, jobs.Succeeded)
	r.take(1)
	want(r.T, "the attempt of the task that was given back", r.described(late).Attempt, 1)
}

// ownSignals has the driver call stop from a signal handler of its own, and run async handlers on its own loop.
func ownSignals(r *rig) {
	gate, open := r.gate()
	t, id := r.take(1, "OWN_SIGNALS=1"), r.enqueue(object{"do": "hold", "gate": gate})
	t.awaitBegan(id)
	t.Signal(syscall.SIGHUP)
	t.Await("stopping")
	open()
	result := t.Wait()
	want(r.T, "the exit status", result.Status, 0)
	wantText(r.T, result.Stdout, `"drained"`)
	r.settled(id, jobs.Succeeded)
}

func secondSignal(r *rig) {
	gate, _ := r.gate()
	t := r.take(1)
	t.awaitBegan(r.enqueue(object{"do": "hold", "gate": gate}))
	t.Signal(syscall.SIGINT)
	t.Await("stopping")
	want(r.T, "the exit status", t.Stop(syscall.SIGTERM).Status, -1)
}
