package oauth

import (
	"bytes"
	"io"
	"net/http"

	"github.com/cairn/cairn/internal/graphfile/outbound"
)

const replyLimit = 1 << 20

// transport sends the requests for one token through the guards of every other call, and keeps their classified failure.
type transport struct {
	client  *outbound.Client
	failure error
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	// After any error, package oauth2 tries the credentials in another place. A refusal of that would hide an outage.
	if t.failure != nil && mayPass(t.failure) {
		return nil, t.failure
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Set("Accept", "application/json")
	r.Header.Set("User-Agent", "cairn")
	got, err := t.client.Do(r.Context(), outbound.Request{
		Method: r.Method, URL: r.URL, Header: r.Header, Body: body, Trusted: true, SecretBody: true, Limit: replyLimit,
	})
	if err == nil {
		got, err = got.Decompress(replyLimit, nil)
	}
	if t.failure = err; err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: got.Status, Header: got.Header, Body: io.NopCloser(bytes.NewReader(got.Body))}, nil
}
