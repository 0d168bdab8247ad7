package graphfile

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
)

func TestNATSNodes(t *testing.T) {
	t.Parallel()
	conn := testenv.StartNATS(t, nil).Connect()
	var firstKey atomic.Value
	handle := func(r micro.Request) {
		key := r.Headers().Get(keyHeader)
		switch verb := strings.Split(r.Subject(), ".")[1]; {
		case verb == "echo":
			_ = r.Respond(jsonx.Must([]any{r.Subject(), string(r.Data()), r.Headers().Get("Tenant"), key != ""}))
		case verb == "flaky" && firstKey.CompareAndSwap(nil, key):
			_ = r.Error("503", "busy", nil)
		case verb == "flaky":
			_ = r.RespondJSON(firstKey.Load() == key)
		case verb == "refuse":
			_ = r.Error("403", "bad token "+r.Headers().Get("Token"), nil)
		case verb == "find":
			_ = r.Respond([]byte("found"))
		}
	}
	_, err := micro.AddService(conn, micro.Config{
		Name: "shop", Version: "1.0.0", Endpoint: &micro.EndpointConfig{Subject: "shop.>", Handler: micro.HandlerFunc(handle)},
	})
	if err != nil {
		t.Fatal(err)
	}
	o := env{"TOKEN": "sk-secret"}.options()
	o.NATS = func() (*nats.Conn, error) { return conn, nil }
	request := func(input, spec, effect string, more ...string) *job {
		lines := append(more, "nats: "+spec, "effect: "+effect, "retry: {attempts: 2}", "set: {r: '${$result}'}")
		return run(t, o, input, "output: ${.r}\n"+oneNode(lines...))
	}

	const echo = `{subject: "shop.echo.${.id}", headers: {Tenant: "${.id}"}, body: {n: "${.n}"}}`
	request(`{"id":"é1","n":12345678901234567890}`, echo, "keyed").wantOutput(`["shop.echo.é1","{\"n\":12345678901234567890}","é1",true]`)
	request(`{}`, `{subject: shop.echo, text: hi}`, "repeatable").wantOutput(`["shop.echo","hi","",false]`)
	request(`{}`, `{subject: shop.flaky}`, "keyed").wantOutput(`true`)
	for _, id := range []string{"a.b", "*", ">", "a b", `a\r\nPUB x 0`, ""} {
		request(`{"id":"`+id+`"}`, echo, "keyed").wantFailure(failure.Invalid, "cannot be part of a subject")
	}
	request(`{"id":"`+strings.Repeat("x", 5000)+`"}`, echo, "keyed").wantFailure(failure.Invalid, "the limit is 1024")
	request(`{}`, `{subject: shop.echo, text: '${"x" * 2e6}'}`, "at_most_once").wantFailure(failure.Invalid, "size limit")

	j := request(`{}`, `{subject: shop.refuse, headers: {Token: "${env.TOKEN}"}}`, "keyed").wantFailure(failure.Auth, "error 403")
	if strings.Contains(j.everything(), "sk-secret") || !strings.Contains(j.Failure.Detail, "bad token ${env.TOKEN}") {
		t.Error(j.everything())
	}

	// Nobody listening proves that nothing happened. Silence does not.
	request(`{}`, `{subject: nobody}`, "at_most_once").wantFailure(failure.Transient, "after 2 attempts: no service listens")
	request(`{}`, `{subject: shop.silent}`, "at_most_once", "timeout: 500ms").wantFailure(failure.InDoubt, "")
	request(`{}`, `{subject: shop.silent}`, `{reconcile: {subject: "shop.find.${$key}"}}`, "timeout: 1s").wantOutput(`"found"`)

	if conn.Status() != nats.CONNECTED {
		t.Error("a request broke the connection")
	}
}

func TestAnOutageOfNATSSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATS(t, nil)
	conn := server.Connect()
	if _, err := conn.Subscribe("stock", func(m *nats.Msg) { _ = m.Respond([]byte("3")) }); err != nil {
		t.Fatal(err)
	}
	server.Stop()
	testenv.Eventually(t, "the outage", conn.IsReconnecting)
	asked := 0
	o := Options{NATS: func() (*nats.Conn, error) {
		if asked++; asked == 3 {
			server.Start()
			testenv.Eventually(t, "the connection", conn.IsConnected)
		}
		return conn, nil
	}}
	run(t, o, `{}`, oneNode("nats: {subject: stock}", "effect: at_most_once", "retry: {attempts: 1}", "set: {n: '${$result}'}")).wantOutput(`{"n":3}`)
}
