package wire

import (
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream returns that of a domain, or for "" that of the server which conn reaches.
func JetStream(conn *nats.Conn, domain string, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	if domain == "" {
		return jetstream.New(conn, options...)
	}
	if err := CheckName("JetStream domain", domain); err != nil {
		return nil, err
	}
	return jetstream.NewWithDomain(conn, domain, options...)
}

// APIPrefix begins the subject of each request to a JetStream.
func APIPrefix(js jetstream.JetStream) string {
	if domain := js.Options().Domain; domain != "" {
		return "$JS." + domain + ".API."
	}
	return jetstream.DefaultAPIPrefix
}
