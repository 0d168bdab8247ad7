package graphfile

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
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
	o.NATS = func(context.Context) (*nats.Conn, error) { return conn, nil }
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

func TestPublishingToJetStream(t *testing.T) {
	t.Parallel()
	conn := testenv.StartNATS(t, nil).Connect()
	js, _ := jetstream.New(conn)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, MaxMsgSize: 300, MaxMsgs: 2, Discard: jetstream.DiscardNew})
	if err != nil {
		t.Fatal(err)
	}
	o := Options{NATS: func(context.Context) (*nats.Conn, error) { return conn, nil }}
	send := func(spec, effect string) *job {
		return run(t, o, `{}`, "output: ${.r}\n"+oneNode("nats: "+spec, "effect: "+effect, "retry: {attempts: 2}", "set: {r: ['${$response.status}', '${$result.seq}']}"))
	}
	j := send(`{subject: s.a, text: '${"x" * 400}'}`, "at_most_once").wantFailure(failure.Invalid, "JetStream answered with error 400")
	if !strings.Contains(j.Failure.Detail, "10054") {
		t.Error(j.Failure.Detail)
	}
	send(`{subject: s.a, headers: {Nats-Expected-Stream: T}}`, "repeatable").wantFailure(failure.Invalid, "error 400")
	// The same job and node have the same key, by which the stream drops a repeat.
	send(`{subject: s.a, bytes: /wA=}`, "keyed").wantOutput(`[200,1]`)
	send(`{subject: s.a, bytes: /wA=}`, "keyed").wantOutput(`[200,1]`)
	if m, err := stream.GetMsg(t.Context(), 1); err != nil || string(m.Data) != "\xff\x00" {
		t.Errorf("stored %v, %v", m, err)
	}
	send(`{subject: s.b}`, "at_most_once").wantOutput(`[200,2]`)
	send(`{subject: s.c}`, "at_most_once").wantFailure(failure.Transient, "after 2 attempts: JetStream answered with error 503")
	send(`{subject: $JS.API.STREAM.INFO.T}`, "repeatable").wantFailure(failure.Invalid, "error 404")
	send(`{subject: $JS.API.STREAM.INFO.T, statuses: {404: ok}}`, "repeatable").wantOutput(`[404,null]`)
}

func TestNATSReplies(t *testing.T) {
	t.Parallel()
	conn := testenv.StartNATS(t, nil).Connect()
	// It answers with the request's own headers and body.
	if _, err := conn.Subscribe("echo", func(m *nats.Msg) { _ = m.RespondMsg(&nats.Msg{Header: m.Header, Data: m.Data}) }); err != nil {
		t.Fatal(err)
	}
	o := Options{NATS: func(context.Context) (*nats.Conn, error) { return conn, nil }}
	echo := func(more string) *job {
		return run(t, o, `{}`, "output: ${.r}\n"+oneNode("nats: {subject: echo, "+more+"}", "effect: repeatable", "retry: {attempts: 1}", "set: {r: '${$result}'}"))
	}
	echo(`text: Café, headers: {content-type: "text/plain; charset=iso-8859-1"}`).wantOutput(`"Café"`)
	echo(`bytes: /wA=, response: bytes`).wantOutput(`"/wA="`)
	echo(`body: {error: {code: 7}}`).wantOutput(`{"error":{"code":7}}`)
	echo(`bytes: /wA=`).wantFailure(failure.Invalid, "response: bytes")
	echo(`text: '[{"score":NaN}]'`).wantFailure(failure.Invalid, "response: text")
	echo(`body: {error: {type: card_error}}, headers: {Nats-Service-Error-Code: 402}`).wantFailure(failure.Invalid, "error 402")
	echo(`headers: {Nats-Service-Error-Code: 403, retry-after: 1}`).wantFailure(failure.RateLimited, "error 403")
	echo(`headers: {Nats-Service-Error-Code: 500}, statuses: {500: invalid}`).wantFailure(failure.Invalid, "error 500")
}

func TestOnlyPublishing(t *testing.T) {
	t.Parallel()
	user := &server.User{Username: "w", Password: "w", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"closed"}}}}
	conn := testenv.StartNATS(t, func(o *server.Options) { o.Users = []*server.User{user} }).
		Connect(nats.UserInfo("w", "w"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	heard := make(chan *nats.Msg, 1)
	if _, err := conn.ChanSubscribe("open", heard); err != nil {
		t.Fatal(err)
	}
	publish := func(subject string) *job {
		return run(t, Options{NATS: func(context.Context) (*nats.Conn, error) { return conn, nil }}, `{}`, oneNode("nats: {subject: "+subject+", body: 1, reply: false}", "effect: at_most_once"))
	}
	publish("closed").wantFailure(failure.Auth, "may not publish")
	publish("closed").wantFailure(failure.Auth, "may not publish")
	publish("nobody").wantOutput(`{}`)
	publish("open").wantOutput(`{}`)
	if m := testenv.Receive(t, "the message", heard); string(m.Data) != "1" || m.Reply != "" {
		t.Errorf("%+v", m)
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
	o := Options{NATS: func(context.Context) (*nats.Conn, error) {
		if asked++; asked == 3 {
			server.Start()
			testenv.Eventually(t, "the connection", conn.IsConnected)
		}
		return conn, nil
	}}
	run(t, o, `{}`, oneNode("nats: {subject: stock}", "effect: at_most_once", "retry: {attempts: 1}", "set: {n: '${$result}'}")).wantOutput(`{"n":3}`)
}
