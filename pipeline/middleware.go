package pipeline

import (
	"context"

	"github.com/cairn/cairn/internal/graph"
)

// Middleware runs around each try of a node, of a fan-out's item, of a router and of an agent's tool. [Current] says which.
// It calls next once, with ctx or a context made from it, and returns next's error. A panic in the node arrives as an error.
//
// It may wrap the error, give it a class, or fail the try with an error of its own. It cannot hide a
// failure or an interrupt: those stand if it returns nil. See [IsInterrupt].
type Middleware = func(ctx context.Context, next func(context.Context) error) error

// IsInterrupt reports whether err ends a try without being its failure. The node waits, as after [Ask], [Sleep] and [Receive]
// or for a task or a dependency, or it was stopped, as by a cancel or a drain. No attempt is spent, and an error reporter should ignore it. A node that gets one must return it.
func IsInterrupt(err error) bool { return graph.IsInterrupt(err) }
