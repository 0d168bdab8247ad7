package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
)

const errorBodyBytes = 64 << 10

// pool speaks only HTTP/1, since HTTP/2 sends some requests again by itself. It keeps a connection
// only briefly: one that the server closes just as it is used would leave a call in doubt for nothing.
var pool = &http.Transport{
	Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: time.Second, MaxIdleConnsPerHost: 64,
}

// watcher learns what became of a request's POSTs. The SDK's errors do not tell one that never left from one that was cut off.
type watcher struct {
	mu     sync.Mutex
	posted bool
	failed error // the last, if it got no reply or a bad status
	large  bool  // its reply was over the limit
	limit  int
}

type watcherKey struct{}

func watch(ctx context.Context) (context.Context, *watcher) {
	w := &watcher{}
	return context.WithValue(ctx, watcherKey{}, w), w
}

func (w *watcher) note(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

type transport struct {
	session *Session
	check   egress.Check // kept here, since the SDK makes some requests under a context of its own
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.check(r.URL); err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	for name, values := range *t.session.header.Load() {
		if r.Header.Get(name) == "" {
			r.Header[name] = values
		}
		if strings.HasSuffix(name, "Idempotency-Key") { // net/http would send such a POST again, if it could read the body again
			r.GetBody = nil
		}
	}
	w, _ := r.Context().Value(watcherKey{}).(*watcher)
	if w == nil || r.Method != http.MethodPost {
		w = &watcher{}
	}
	w.note(func() { w.posted, w.failed, w.limit = true, nil, t.session.limit })
	response, err := pool.RoundTrip(r)
	if err != nil {
		w.note(func() { w.failed = err })
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(io.LimitReader(response.Body, errorBodyBytes)) // the status says enough
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(body))
		w.note(func() { w.failed = failure.HTTP(response.StatusCode, response.Header, body) })
	}
	response.Body = boundedBody{http.MaxBytesReader(nil, response.Body, int64(t.session.limit)), w}
	return response, nil
}

type boundedBody struct {
	io.ReadCloser
	watcher *watcher
}

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		b.watcher.note(func() { b.watcher.large = true })
	}
	return n, err
}

// refusals are the codes of JSON-RPC with which a server turns a request down before it acts.
var refusals = []int64{jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams}

// quotesReply finds the SDK's errors that quote the start of a reply. That may end in half a secret, which nothing would hide.
var quotesReply = regexp.MustCompile(`decod|unmarshal|malformed`)

// judge classifies a request's error. sessionLost says that the request did nothing, and needs a new session.
func (w *watcher) judge(ctx context.Context, err error, hasSession bool) (_ *failure.Error, sessionLost bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	cause := err
	if quotesReply.MatchString(err.Error()) {
		cause = errors.New("the server sent something other than JSON-RPC")
	}
	own, isOwn := errors.AsType[*failure.Error](err)
	remote, isRemote := errors.AsType[*jsonrpc.Error](err)
	switch {
	case isOwn:
		return own, false
	case ctx.Err() != nil:
		return new(failure.Classify(ctx.Err())), false
	case !w.posted:
		return &failure.Error{Class: failure.Transient, Message: "the MCP session has ended", Outcome: failure.DidNotHappen, Err: cause}, true
	case w.large:
		return &failure.Error{Class: failure.Invalid, Message: fmt.Sprintf("the reply is over the limit of %d bytes", w.limit), Outcome: failure.MayHaveHappened}, false
	case w.failed != nil && (!isRemote || remote.Code != jsonrpc.CodeInternalError || failure.Classify(w.failed).Class != failure.Invalid):
		e := failure.Classify(w.failed)
		if e.Status == 0 && e.Class == failure.Unclassified { // net/http's errors mostly have no type
			e.Class, e.Message = failure.Transient, "connection lost"
		}
		// The protocol asks for a 404, and some servers give a 400.
		aboutSession := e.Status == http.StatusBadRequest && strings.Contains(strings.ToLower(w.failed.Error()), "session id")
		return &e, hasSession && (e.Status == http.StatusNotFound || aboutSession)
	case !isRemote || errors.Is(err, sdk.ErrConnectionClosed):
		return &failure.Error{Class: failure.Transient, Message: "the MCP server's reply broke off, or cannot be read", Outcome: failure.MayHaveHappened, Err: cause}, false
	case slices.Contains(refusals, remote.Code):
		return &failure.Error{Class: failure.Invalid, Message: "the MCP server refused the request", Err: remote}, false
	}
	return &failure.Error{Class: failure.Unclassified, Message: fmt.Sprintf("the MCP server failed with code %d", remote.Code), Outcome: failure.MayHaveHappened, Err: remote}, false
}
