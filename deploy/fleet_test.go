package deploy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// With one attempt, a job that a deploy cost an attempt would be a dead letter.
const orderGraph = `
name: order
start: reserve
retry: {attempts: 1}
nodes:
  reserve: {http: {method: POST, url: "PROVIDER/reserve/${$job.id}"}, effect: keyed, next: charge}
  charge: {http: {method: POST, url: "PROVIDER/charge/${$job.id}"}, effect: at_most_once, next: ship}
  ship: {http: {method: POST, url: "PROVIDER/ship/${$job.id}"}, effect: repeatable, set: {release: RELEASE}}
`

// provider counts calls. While held is locked they stay in flight.
type provider struct {
	held  sync.RWMutex
	mu    sync.Mutex
	calls map[string]int
}

func (p *provider) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	p.held.RLock()
	defer p.held.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls[r.URL.Path]++
}

// fleet plays the autoscaler and the Deployment's controller.
type fleet struct {
	*cluster
	provider provider
	client   *jobs.Client
	serve    *pod
	workers  []*pod
	ids      []string
}

func (f *fleet) enqueue(count int) {
	for range count {
		id, err := f.client.Enqueue(f.t.Context(), "order", struct{}{})
		check(f.t, err)
		f.ids = append(f.ids, id)
	}
}

// wanted is the number of workers that the ScaledObject's trigger asks for.
func (f *fleet) wanted() int {
	trigger := f.objects.find(f.t, "ScaledObject", "cairn-worker").Spec.Triggers[0].Metadata
	address, err := url.Parse(trigger["url"])
	check(f.t, err)
	if want := fmt.Sprint("cairn-serve.cairn.svc:", f.serve.Ports[0].Number); address.Host != want {
		f.t.Fatalf("the trigger asks %s, not %s", address.Host, want)
	}
	body, err := get(f.serve.url(address.RequestURI()), http.Header{"Host": {address.Host}})
	check(f.t, err)
	var reply map[string]int
	check(f.t, json.Unmarshal([]byte(body), &reply))
	target, err := strconv.Atoi(trigger["targetValue"])
	check(f.t, err)
	return (reply[trigger["valueLocation"]] + target - 1) / target
}

func (f *fleet) add() { f.workers = append(f.workers, f.start("cairn-worker")) }

// removeOldest stops a worker while it has calls in flight, and returns how many jobs it handed back.
func (f *fleet) removeOldest() int {
	worker := f.workers[0]
	f.workers = f.workers[1:]
	func() {
		f.provider.held.Lock()
		defer f.provider.held.Unlock()
		testenv.Eventually(f.t, "the worker to be busy", func() bool {
			f.enqueue(4)
			return worker.metrics(f.t)["cairn_worker_running_jobs"] >= 8
		})
		worker.Signal(syscall.SIGTERM)
		worker.Await("draining")
		if worker.passes(worker.Readiness) {
			f.t.Error("a draining worker is ready")
		}
	}()
	result := worker.Wait()
	if result.Status != 0 {
		f.t.Errorf("the worker exited %d", result.Status)
	}
	return strings.Count(result.Stderr, "job handed back")
}

func TestScalingAndRollingLoseNoJobAndSpendNoAttempt(t *testing.T) {
	t.Parallel()
	f := &fleet{provider: provider{calls: map[string]int{}}}
	shop := httptest.NewServer(&f.provider)
	t.Cleanup(shop.Close)
	release := func(name string) objects {
		graph := strings.NewReplacer("PROVIDER", shop.URL, "RELEASE", name).Replace(orderGraph)
		return quickStartWith(t, map[string]string{"order": graph}, "keda")
	}
	first, second := release("first"), release("second")
	volumes := func(all objects) string {
		return fmt.Sprint(all.find(t, "Deployment", "cairn-worker").Spec.Template.Spec.Volumes)
	}
	if volumes(first) == volumes(second) {
		t.Fatal("a changed graph leaves the pod as it was, so nothing would roll")
	}
	f.cluster = startCluster(t, first)
	f.client, f.serve = f.producer(), f.start("cairn-serve")

	if wanted := f.wanted(); wanted != 0 {
		t.Fatalf("an idle fleet wants %d workers", wanted)
	}
	f.enqueue(60)
	if wanted := f.wanted(); wanted != 2 {
		t.Fatalf("60 jobs want %d workers", wanted)
	}
	f.add()
	f.add()

	f.objects = second
	handedBack := 0
	for range 2 { // a rolling update: one more, then one fewer
		f.add()
		handedBack += f.removeOldest()
	}
	for range 2 { // down to none, with work left
		handedBack += f.removeOldest()
	}
	if wanted := f.wanted(); wanted == 0 || handedBack == 0 {
		t.Fatalf("%d jobs were handed back, and they want %d workers", handedBack, wanted)
	}
	f.add()
	f.wantAllDoneOnce()
	testenv.Eventually(t, "the demand to end", func() bool { return f.wanted() == 0 })
	t.Logf("%d jobs, %d hand-backs", len(f.ids), handedBack)
}

func (f *fleet) wantAllDoneOnce() {
	ctx, cancel := context.WithTimeout(f.t.Context(), testenv.Patience)
	defer cancel()
	var last jobs.Record
	for _, id := range f.ids {
		var err error
		if last, err = f.client.Wait(ctx, id); err != nil || last.Status != jobs.Succeeded {
			f.t.Fatalf("job %s is %q (%v): %v", id, last.Status, last.Failure, err)
		}
		f.provider.mu.Lock()
		for _, node := range []string{"reserve", "charge", "ship"} {
			if calls := f.provider.calls["/"+node+"/"+id]; calls != 1 {
				f.t.Errorf("job %s made %d calls to %s", id, calls, node)
			}
		}
		f.provider.mu.Unlock()
	}
	if !strings.Contains(string(last.Output), "second") {
		f.t.Errorf("the last job did not run the new graph: %s", last.Output)
	}

	// The operator's token works under the Service's name.
	token := f.secrets.find(f.t, "Secret", "cairn-serve").StringData["CAIRN_OPERATOR_TOKEN"]
	_, err := get(f.serve.url("/api/v1/queues"), http.Header{"Host": {"cairn-serve.cairn:8080"}, "Authorization": {"Bearer " + token}})
	check(f.t, err)
}

func TestLimitsThatMustAgreeDo(t *testing.T) {
	t.Parallel()
	base := render(t, "k8s/base")
	mebibytes := func(text, unit string) float64 {
		n, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
		check(t, err)
		return n
	}
	for _, o := range base {
		for _, c := range o.Spec.Template.Spec.Containers {
			soft := "0"
			for _, v := range c.Env {
				if v.Name == "GOMEMLIMIT" {
					soft = v.Value
				}
			}
			if share := mebibytes(soft, "MiB") / mebibytes(c.Resources.Limits["memory"], "Mi"); share < 0.8 || share > 0.95 {
				t.Errorf("%s: GOMEMLIMIT is %.0f%% of the memory limit", o.Metadata.Name, 100*share)
			}
		}
	}

	worker := base.find(t, "Deployment", "cairn-worker").Spec.Template.Spec
	args := worker.Containers[0].Args
	flag := args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--drain=") })]
	drain, err := time.ParseDuration(strings.TrimPrefix(flag, "--drain="))
	check(t, err)
	if grace := time.Duration(worker.GraceSeconds) * time.Second; grace < drain+5*time.Second {
		t.Errorf("a grace period of %s leaves too little after a drain of %s", grace, drain)
	}
}
