package llm

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/base/httppool"
)

const (
	errorBodyBytes = 64 << 10
	// streamOverhead allows for the envelope around each few bytes of streamed text.
	streamOverhead = 8
	// idleConnections lets every job of a busy worker keep its connection.
	idleConnections = 256
)

var httpClient = &http.Client{
	Transport: httppool.New(func() *http.Transport {
		return &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 30 * time.Second,
		}
	}),
	// A redirect would carry the conversation, and any key in a header, to another server.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// transport is the SDKs' HTTP client for one call. It bounds the reply, and
// classifies bad statuses itself, since a proxy's error page makes the OpenAI SDK lose them.
type transport struct{ limit int }

func (t transport) Do(request *http.Request) (*http.Response, error) {
	if err := egress.Of(request.Context())(request.URL); err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, connectionError(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(response.Body, errorBodyBytes)) // the status says enough
		return nil, ofResponse(response.StatusCode, response.Header, string(body))
	}
	limit := int64(t.limit)
	switch kind := strings.ToLower(response.Header.Get("Content-Type")); {
	case isStream(response):
		limit *= streamOverhead
	case !strings.Contains(kind, "json"):
		_ = response.Body.Close()
		return nil, &failure.Error{
			Class: failure.Invalid, Message: "the server's reply is not a model's; check the URL", Err: fmt.Errorf("its content type is %.80q", kind),
			Outcome: failure.DidNotHappen,
		}
	}
	response.Body = boundedBody{http.MaxBytesReader(nil, response.Body, limit)}
	return response, nil
}

func isStream(response *http.Response) bool {
	return strings.Contains(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}

type boundedBody struct{ io.ReadCloser }

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, &failure.Error{Class: failure.Invalid, Message: fmt.Sprintf("the model's reply is over the limit of %d bytes", over.Limit), Outcome: failure.MayHaveHappened}
	}
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, connectionError(err)
}

// connectionError also covers the many errors of net/http that have no type.
func connectionError(err error) error {
	if failure.Classify(err).Class != failure.Unclassified {
		return err
	}
	return &failure.Error{Class: failure.Transient, Message: "connection lost", Err: err}
}
