package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/cairn/cairn/internal/wire"
)

// inputLimit asks for the largest input that the job stream takes, which an operator may have raised.
// As for the client, a stream that is missing or does not tell has the default.
func (e *enqueue) inputLimit(ctx context.Context) (int, error) {
	namespace, err := wire.ParseNamespace(e.nats.Namespace)
	if err != nil {
		return 0, err
	}
	conn, err := e.nats.Connect("enqueue")
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	js, err := wire.JetStream(conn, e.nats.Domain)
	if err != nil {
		return 0, err
	}
	return cmp.Or(namespace.InputLimit(ctx, js), wire.DefaultInputBytes), nil
}

// capped fails once it has read more than the limit on a file.
type capped struct {
	from        io.Reader
	read, limit int
}

func (c *capped) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if c.read += n; c.read > c.limit {
		return 0, fileTooLarge(fmt.Sprint("over ", c.limit), c.limit)
	}
	return n, err
}

func fileTooLarge(size string, limit int) error {
	return fmt.Errorf("it is %s bytes; the limit is %d; split it, or raise --max-file-bytes", size, limit)
}
