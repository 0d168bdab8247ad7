// Command checkout stands in for the warehouse, the bank and the carrier that checkout.yaml calls.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/jobs"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8090", "the `address` to serve on")
	server := flag.String("nats", nats.DefaultURL, "the `URL` of the NATS that the bank's webhooks go to")
	flag.Parse()
	conn, err := nats.Connect(*server, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	client, err := jobs.NewClient(conn, "")
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", *listen)
	log.Fatal(http.ListenAndServe(*listen, newShop(os.Stdout, func(s jobs.Signal) error {
		_, err := client.Signal(context.Background(), s) // all that a webhook's handler has to do
		return err
	})))
}
