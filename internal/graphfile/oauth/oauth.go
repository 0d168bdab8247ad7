// Package oauth holds a worker's access token for a dependency, from OAuth 2's client credentials grant.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/egress"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

const (
	fetchLimit = 30 * time.Second
	// A token is renewed in the last quarter of its life, but no earlier than this before its end.
	longestMargin = time.Minute
	// distrustTime is how long a 401 is put down to something else, if a token that has just replaced another gets one too.
	distrustTime = 10 * time.Second
	// After a burst, a worker asks for one token a second, however many calls are refused.
	burst = 5
)

// Source is safe for concurrent use.
type Source struct {
	dependency string
	config     *clientcredentials.Config
	client     *outbound.Client
	pace       *rate.Limiter
	flights    singleflight.Group
	fixed      *Token // if set, nothing is fetched

	mu      sync.Mutex
	current *Token
	refused bool // the last token got a 401
}

// Token is an access token.
type Token struct {
	// Authorization is the value of that header.
	Authorization string
	Secret        *vault.Token

	renew, stale, expires time.Time // zero if the provider gave no lifetime
	distrustUntil         time.Time
	worked                atomic.Bool
}

// NewSource returns a Source that has asked for nothing yet.
func NewSource(dependency string, config *clientcredentials.Config, client *outbound.Client) *Source {
	return &Source{dependency: dependency, config: config, client: client, pace: rate.NewLimiter(rate.Every(time.Second), burst)}
}

// TestToken is the access token of a source for tests.
const TestToken = "cairn-test-token"

// NewTestSource returns a Source that gives TestToken, and asks no server.
func NewTestSource(dependency string) *Source {
	return &Source{fixed: &Token{Authorization: "Bearer " + TestToken, Secret: vault.NewToken(dependency, TestToken, TestToken)}}
}

// Token returns one that is good for a while. Its error proves that no call was made, and is never a decline of one.
func (s *Source) Token(ctx context.Context) (*Token, error) {
	if s.fixed != nil {
		return s.fixed, nil
	}
	s.mu.Lock()
	held := s.current
	s.mu.Unlock()
	before := func(t time.Time) bool { return t.IsZero() || time.Now().Before(t) }
	if held != nil && before(held.renew) {
		return held, nil
	}
	// No call's context: the others that wait for this token must not fail with it.
	flight := s.flights.DoChan("", func() (any, error) { return s.replace(held, egress.Of(ctx)) })
	if held != nil && before(held.stale) {
		return held, nil
	}
	select {
	case result := <-flight:
		if result.Err == nil {
			return result.Val.(*Token), nil
		} else if held != nil && before(held.expires) {
			return held, nil
		}
		return nil, result.Err
	case <-ctx.Done():
		return nil, s.failed(ctx.Err())
	}
}

// Worked notes that the provider took the token.
func (t *Token) Worked() { t.worked.Store(true) }

// Refused notes a 401, and reports whether another token is worth a try.
func (s *Source) Refused(t *Token) bool {
	if !t.worked.Load() && time.Now().Before(t.distrustUntil) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == t {
		s.current, s.refused = nil, true
		s.flights.Forget("") // one that is ending may give this very token
	}
	return true
}

func (s *Source) replace(old *Token, check egress.Check) (*Token, error) {
	s.mu.Lock()
	current := s.current
	s.mu.Unlock()
	if current != nil && current != old {
		return current, nil // another flight has ended since the caller looked
	}
	t, err := s.fetch(check)
	if err != nil {
		return nil, s.failed(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused {
		t.distrustUntil = time.Now().Add(distrustTime)
	}
	s.current, s.refused = t, false
	return t, nil
}

func (s *Source) fetch(check egress.Check) (*Token, error) {
	ctx, cancel := context.WithTimeout(egress.With(context.Background(), check), fetchLimit)
	defer cancel()
	if err := s.pace.Wait(ctx); err != nil {
		return nil, err
	}
	transport, asked := &transport{client: s.client}, time.Now()
	got, err := s.config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport}))
	if err != nil {
		return nil, cmp.Or(transport.failure, err)
	}
	t := &Token{Authorization: got.Type() + " " + got.AccessToken, Secret: vault.NewToken(s.dependency, got.AccessToken, s.config.ClientSecret)}
	if !got.Expiry.IsZero() {
		margin := min(got.Expiry.Sub(asked)/4, longestMargin)
		t.renew, t.stale, t.expires = got.Expiry.Add(-margin), got.Expiry.Add(-margin/2), got.Expiry
	}
	return t, nil
}

// failed has no Status, which would be taken for the call's own: a 404 for a reconcile's answer, or a 400 for a decline.
func (s *Source) failed(err error) error {
	c := failure.Classify(err)
	e := &failure.Error{
		Class: failure.Auth, Message: "could not get a token for " + s.dependency, Outcome: failure.DidNotHappen,
		RetryAfter: c.RetryAfter, RetryAt: c.RetryAt, Err: err,
	}
	if mayPass(err) {
		e.Class = c.Class
	} else if errors.Is(err, context.Canceled) {
		e.Class = failure.Transient
	}
	return e
}

func mayPass(err error) bool {
	class := failure.Classify(err).Class
	return class == failure.Transient || class == failure.RateLimited || class == failure.Timeout
}
