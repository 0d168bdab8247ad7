package serve

import (
	"net/http"
	"strings"
	"testing"
)

func TestEveryRouteChecksItsRole(t *testing.T) {
	r := newRig(t, tokens)
	fill := strings.NewReplacer("{graph}", "g", "{version}", "1", "{queue}", "q", "{name}", "n")
	for _, route := range r.server.routes() {
		method, path, _ := strings.Cut(fill.Replace(route.pattern), " ")
		if route.need == noRole {
			r.as("").with("Host", "cairn-serve.cairn.svc").do(method, path, "").want(http.StatusOK)
			continue
		}
		r.as("").do(method, path, "").want(http.StatusUnauthorized, "Bearer TOKEN")
		r.as("operator-toke").do(method, path, "").want(http.StatusUnauthorized)
		if route.need == operatorRole {
			r.producer.do(method, path, "").want(http.StatusForbidden, "operator's token")
		}
	}
}

func TestOneTokenDoesNotOpenTheOtherRole(t *testing.T) {
	r := newRig(t, Access{ProducerToken: "p"})
	r.enqueue("order", "a", order{})
	for _, c := range []caller{r.producer, r.as(""), r.as("").with("Authorization", "Bearer ")} {
		c.get("/api/v1/queues").want(http.StatusForbidden, "without --operator-token")
	}
}

func TestOtherSitesAreRefused(t *testing.T) {
	r := newRig(t, Access{Hosts: []string{"cairn.example"}})
	const pause = "/api/v1/queues/default/pause"
	r.operator.with("Sec-Fetch-Site", "cross-site").post(pause, "").want(http.StatusForbidden, "another site")
	r.operator.with("Sec-Fetch-Site", "same-site").post(pause, "").want(http.StatusForbidden)
	r.operator.with("Origin", "http://other.example").post(pause, "").want(http.StatusForbidden)
	for _, host := range []string{"other.example", "localhost.other.example", "192.0.2.1:8080"} {
		r.operator.with("Host", host).get("/api/v1/queues").want(http.StatusForbidden, "--allow-host")
		r.operator.with("Host", host).get("/").want(http.StatusForbidden)
	}
	r.operator.get("/api/v1/queues").lacks(`"queue_paused":true`)

	for _, host := range []string{"localhost:1", "[::1]:1", "CAIRN.example.:443"} {
		r.operator.with("Host", host).get("/api/v1/queues").want(http.StatusOK)
	}
	r.operator.with("Origin", r.server.URL()).post(pause, "").want(http.StatusOK)
}

func TestSettingsAreChecked(t *testing.T) {
	for _, c := range []struct {
		access        Access
		address, want string
	}{
		{Access{}, "127.0.0.1:80", ""},
		{Access{}, "[::1]:80", ""},
		{Access{}, "localhost:80", ""},
		{tokens, ":80", ""},
		{Access{}, ":80", "CAIRN_OPERATOR_TOKEN"},
		{Access{}, "0.0.0.0:80", "CAIRN_OPERATOR_TOKEN"},
		{Access{}, "cairn.example:80", "CAIRN_OPERATOR_TOKEN"},
		{tokens, "8080", "a host and a port"},
		{Access{ProducerToken: "x", OperatorToken: "x"}, ":80", "the same"},
		{Access{OperatorToken: "x\n"}, ":80", "line break"},
		{Access{Hosts: []string{"https://cairn.example"}}, "localhost:80", "plain name"},
	} {
		err := c.access.Check(c.address)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v at %s: got %v, want %q", c.access, c.address, err, c.want)
		}
	}
}
