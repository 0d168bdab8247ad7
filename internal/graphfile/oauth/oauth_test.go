package oauth

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graphfile/outbound"
)

// issuer is a token endpoint in memory, which takes a tenth of a second and gives tokens for ten minutes.
type issuer struct {
	*Source
	asked, status atomic.Int32
}

func newIssuer() *issuer {
	i := &issuer{}
	i.status.Store(http.StatusOK)
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer func() { _ = far.Close() }()
			if r, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
				_, _ = io.Copy(io.Discard, r.Body)
				n := i.asked.Add(1)
				time.Sleep(100 * time.Millisecond)
				fmt.Fprintf(far, "HTTP/1.0 %d -\r\nContent-Type: application/json\r\n\r\n{\"access_token\":\"%d\",\"expires_in\":600}", i.status.Load(), n)
			}
		}()
		return near, nil
	}
	client := outbound.NewClient(outbound.Network{Dial: dial, Proxy: func(*http.Request) (*url.URL, error) { return nil, nil }})
	i.Source = NewSource("crm", &clientcredentials.Config{TokenURL: "http://crm.test/token", ClientID: "id", ClientSecret: "secret"}, client)
	return i
}

func (i *issuer) want(t *testing.T, authorization string) *Token {
	t.Helper()
	token, err := i.Token(t.Context())
	if err != nil || token.Authorization != authorization {
		t.Fatalf("got %+v, %v; want %s", token, err, authorization)
	}
	return token
}

func TestATokenIsRenewedBeforeItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer()
		i.want(t, "Bearer 1")
		time.Sleep(530 * time.Second)
		i.want(t, "Bearer 1")
		time.Sleep(15 * time.Second)
		i.want(t, "Bearer 1") // and no call waits for the next
		time.Sleep(time.Second)
		i.want(t, "Bearer 2")

		i.status.Store(http.StatusServiceUnavailable)
		time.Sleep(590 * time.Second)
		i.want(t, "Bearer 2")
		time.Sleep(24 * time.Hour)
		if _, err := i.Token(t.Context()); failure.Classify(err).Class != failure.Transient || i.asked.Load() != 4 {
			t.Errorf("%d requests, %v", i.asked.Load(), err)
		}
	})
}

func TestRefusalsMakeNoStorm(t *testing.T) {
	for _, status := range []int32{http.StatusOK, http.StatusServiceUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			i := newIssuer()
			i.status.Store(status)
			var calls sync.WaitGroup
			for n := range 500 {
				calls.Go(func() {
					time.Sleep(time.Duration(n) * 20 * time.Millisecond)
					if token, err := i.Token(t.Context()); err == nil {
						token.Worked()
						i.Refused(token)
					}
				})
			}
			if calls.Wait(); i.asked.Load() > burst+11 {
				t.Errorf("%d requests in 10s", i.asked.Load())
			}
		})
	}
}

func TestACallThatGivesUpDoesNotEndTheOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := i.Token(ctx); failure.Classify(err).Class != failure.Timeout || failure.Classify(err).Outcome != failure.DidNotHappen {
			t.Error(err)
		}
		i.want(t, "Bearer 1")
	})
}
