// Package egress lets whoever runs a job refuse its calls by where they go. Each
// client of Cairn's asks before it resolves or dials anything, and again for a redirect.
package egress

import (
	"context"
	"net/url"
)

// Check returns an error if a server must not be called. It gets the server's own URL, and never a proxy's.
type Check func(server *url.URL) error

type key struct{}

// With returns a context whose calls must pass check.
func With(ctx context.Context, check Check) context.Context {
	return context.WithValue(ctx, key{}, check)
}

// Of returns the context's check, or one that allows everything.
func Of(ctx context.Context) Check {
	if check, ok := ctx.Value(key{}).(Check); ok {
		return check
	}
	return func(*url.URL) error { return nil }
}
