package outbound

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/cairn/cairn/internal/base/egress"
)

func TestLocal(t *testing.T) {
	var local Local
	if err := errors.Join(local.Add("Sandbox.test"), local.Add("one.test:8443")); err != nil {
		t.Fatal(err)
	}
	for _, entry := range []string{"", "public", "*", "*.test", "https://a.test", "a.test/x", "a.test,b.test"} {
		if local.Add(entry) == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
	for host, want := range map[string]bool{
		"localhost:1": true, "127.0.0.1": true, "127.8.8.8:1": true, "[::1]:1": true, "[::ffff:127.0.0.1]": true, "sandbox.test:1": true, "one.test:8443": true,
		"one.test": false, "a.sandbox.test": false, "localhost.test": false, "a.localhost": false, "LOCALHOST": false, "127.0.0.1.test": false, "10.0.0.1": false, "0.0.0.0": false,
	} {
		u := &url.URL{Scheme: "http", Host: host}
		if local.Allows(u) != want {
			t.Errorf("%s is allowed: %t", host, !want)
		}
		if proxy, _ := (&httpproxy.Config{HTTPProxy: "proxy.test"}).ProxyFunc()(u); proxy != nil && new(Local).Allows(u) {
			t.Errorf("%s counts as this machine, and goes through a proxy", host)
		}
	}
}

func TestARefusedServerIsNotDialled(t *testing.T) {
	refusal := errors.New("refused")
	ctx := egress.With(t.Context(), func(u *url.URL) error {
		if new(Local).Allows(u) {
			return nil
		}
		return refusal
	})
	for host, dials := range map[string][]string{"public.test": nil, "127.0.0.1": {"127.0.0.1:80"}} {
		n, client := newInternet(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://public.test/", http.StatusTemporaryRedirect)
		})
		_, err := client.Do(ctx, Request{Method: http.MethodPost, URL: &url.URL{Scheme: "http", Host: host}, Header: http.Header{}, Trusted: true, Limit: 100})
		if !errors.Is(err, refusal) || !slices.Equal(n.dials(), dials) {
			t.Errorf("%s: %v, after dialling %q", host, err, n.dials())
		}
	}
}
