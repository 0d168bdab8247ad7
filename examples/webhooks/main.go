// Command webhooks is a worker that delivers signed webhooks to many tenants. Each
// delivery is retried for three days, and each tenant has a breaker and limits of
// its own, so one that is down or slow delays nobody else.
//
//	export TENANTS='{"acme": {"url": "https://acme.example/hooks", "secret": "s3cret"}}'
//	go run ./examples/webhooks
//	enqueue webhook '{"tenant": "acme", "event": {"type": "invoice.paid"}}'
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/cairn/cairn/worker"
)

func main() {
	var tenants map[string]endpoint
	if err := json.Unmarshal([]byte(os.Getenv("TENANTS")), &tenants); err != nil {
		log.Fatalf(`TENANTS must be JSON such as {"acme": {"url": "…", "secret": "…"}}: %v`, err)
	}
	worker.Main(webhookGraph(tenants))
}
