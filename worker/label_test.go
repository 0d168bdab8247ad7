package worker_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

func (r *rig) labelled(key, value string) (ids []string) {
	r.t.Helper()
	for found, err := range r.operator.Find(r.ctx, operator.Query{Labels: map[string]string{key: value}, Unfetched: true}) {
		ids = append(ids, must(found, err).ID)
	}
	return ids
}

type account struct {
	Customer string `json:"customer"`
	Invoice  string `json:"invoice"`
	IBAN     string `json:"iban" secret:"true"`
	Then     string `json:"then"`
}

func accounts(options ...pipeline.GraphOption) *pipeline.Graph[account] {
	g := pipeline.New[account]("account", options...)
	g.Label("customer", func(a account) string { return a.Customer })
	g.Label("invoice", func(a account) string { return a.Invoice })
	g.Label("iban", func(a account) string { return a.IBAN })
	g.Label("broken", func(account) string { panic("no") })
	g.Start(g.Node("bill", func(_ context.Context, a *account) error {
		a.Invoice, a.Customer = "i-"+a.Customer, "changed"
		return nil
	})).Then(g.Node("then", func(ctx context.Context, a *account) error {
		switch a.Then {
		case "die":
			return failure.New(failure.Invalid, "no")
		case "sleep":
			return pipeline.Sleep(ctx, time.Hour)
		}
		return nil
	}))
	return g
}

func TestAJobIsFoundByItsLabelsInEveryStatus(t *testing.T) {
	r := newRig(t)
	stop := r.start(worker.Config{}, accounts())
	for _, c := range []struct {
		then   string
		status jobs.Status
	}{{"end", jobs.Succeeded}, {"die", jobs.Dead}, {"sleep", jobs.Waiting}} {
		r.enqueue("account", c.then, account{Customer: "7", IBAN: "DE89370400440532013000", Then: c.then}, jobs.Label("shop", "a, b=c"))
		want := map[string]string{"customer": "7", "invoice": "i-7", "iban": "[secret]", "shop": "a, b=c"}
		if got := r.reaches(c.then, c.status).Labels; !maps.Equal(got, want) {
			t.Errorf("%s has the labels %q", c.then, got)
		}
	}
	r.enqueue("account", "delayed", account{Customer: "7"}, jobs.Delay(time.Hour))
	r.enqueue("account", "producer's", account{Customer: "8"}, jobs.Label("customer", "7"))
	r.reaches("delayed", jobs.Waiting)
	r.reaches("producer's", jobs.Succeeded)
	must(r.operator.Cancel(r.ctx, "sleep", "test"))
	testenv.Eventually(t, "the job to be closed", func() bool { return must(r.operator.Store.Peek(r.ctx, "sleep")).Final != nil })
	stop()
	r.enqueue("account", "unfetched", account{}, jobs.Label("customer", "7"))
	r.enqueue("account", "cancelled unfetched", account{}, jobs.Label("customer", "7"))
	must(r.operator.Cancel(r.ctx, "cancelled unfetched", "test"))

	for label, want := range map[[2]string][]string{
		{"customer", "7"}: {"cancelled unfetched", "unfetched", "producer's", "delayed", "sleep", "die", "end"}, {"customer", "8"}: nil, {"customer", "changed"}: nil,
		{"invoice", "i-7"}: {"sleep", "die", "end"}, {"shop", "a, b=c"}: {"sleep", "die", "end"},
	} {
		if got := r.labelled(label[0], label[1]); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", label, got, want)
		}
	}
}

func TestNoLabelShowsASecretAndWhoeverKnowsItFindsTheJob(t *testing.T) {
	r := newRig(t)
	const iban, later = "DE89370400440532013000", "FR1420041010050500013"
	g := pipeline.New[account]("account")
	g.Label("iban", func(a account) string { return a.IBAN })
	g.Label("early", func(a account) string { return a.Invoice })
	g.Start(g.Node("learn", func(_ context.Context, a *account) error {
		a.IBAN = a.Invoice
		return nil
	})).Then(g.Node("then", func(_ context.Context, a *account) error {
		if a.Then == "die" {
			return failure.New(failure.Invalid, "no")
		}
		return nil
	}))
	r.start(worker.Config{}, g)
	for id, status := range map[string]jobs.Status{"end": jobs.Succeeded, "die": jobs.Dead} {
		r.enqueue("account", id, account{IBAN: iban, Invoice: later, Then: id}, jobs.Label("given", iban), jobs.Label("later", later))
		want := map[string]string{"iban": "[secret]", "early": "[secret]", "given": "[secret]", "later": "[secret]"}
		if got := r.reaches(id, status).Labels; !maps.Equal(got, want) {
			t.Errorf("%s has the labels %q", id, got)
		}
	}
	for key, value := range map[string]string{"iban": iban, "given": iban, "early": later, "later": later} {
		if got := r.labelled(key, value); len(got) != 2 {
			t.Errorf("%s finds %q", key, got)
		}
	}
	letters, selection := must(deadletter.NewClient(r.operator.Conn, r.Redis.Connect(), "")), deadletter.Selection{Labels: map[string]string{"early": later}}
	var export strings.Builder
	must(letters.Export(r.ctx, selection, &export))
	if text := export.String() + fmt.Sprint(must(letters.Groups(r.ctx, selection))); !strings.Contains(text, `"die"`) || strings.Contains(text, iban) || strings.Contains(text, later) || strings.Contains(text, "]~") {
		t.Errorf("the dead letter reads %s", text)
	}
}

func TestLabelsThatCannotBeReadAreRefused(t *testing.T) {
	r := newRig(t)
	r.start(worker.Config{}, accounts())
	var many []jobs.Option
	for n := range 17 {
		many = append(many, jobs.Label(fmt.Sprint("k", n), "v"))
	}
	if _, err := r.client.Enqueue(r.ctx, "account", account{}, many...); !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), "17 labels; the limit is 16") {
		t.Errorf("error %v", err)
	}
	r.enqueue("account", "first", account{})
	for id, labels := range map[string][]string{"good": {"a=1, b=x%2Cy", "c=3"}, "bad": {"a=1&b=2"}} {
		must(r.operator.JS.PublishMsg(r.ctx, &nats.Msg{Subject: "cairn.jobs.default.account", Data: []byte("{}"), Header: nats.Header{"Cairn-Job-Id": {id}, "cairn-labels": labels}}))
	}
	if got := r.reaches("good", jobs.Succeeded).Labels; got["a"]+got["b"]+got["c"] != "1x,y3" {
		t.Errorf("the labels are %q", got)
	}
	if f := r.reaches("bad", jobs.Dead).Failure; !strings.Contains(f.Message, "header Cairn-Labels") {
		t.Errorf("the failure is %v", f)
	}
}

func TestAGraphsRetentionHoldsHoweverItsJobEnds(t *testing.T) {
	r := newRig(t)
	const month = 30 * 24 * time.Hour
	r.start(worker.Config{Retention: time.Minute}, accounts(pipeline.Retention(month)))
	r.enqueue("account", "end", account{})
	r.enqueue("account", "sleep", account{Then: "sleep"})
	r.enqueue("account", "die", account{Then: "die"})
	r.reaches("sleep", jobs.Waiting)
	must(r.operator.Cancel(r.ctx, "sleep", "test"))
	client := r.Redis.Connect()
	testenv.Eventually(t, "both jobs to finish", func() bool { return len(client.Keys(r.ctx, "*:done:*").Val()) == 2 })
	for _, key := range client.Keys(r.ctx, "*:done:*").Val() {
		if life := client.TTL(r.ctx, key).Val(); life < month-time.Hour {
			t.Errorf("%s is kept for %s", key, life)
		}
	}
	if r.reaches("die", jobs.Dead); must(r.operator.Store.Peek(r.ctx, "die")).Retention != month {
		t.Error("a discard would not keep the job for its graph's retention")
	}
}
