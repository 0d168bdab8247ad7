package agent

import (
	"context"
	"fmt"
	"sync"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
)

// visit is one try of the node itself. It reaches the inner graph's tries through their context.
type visit struct {
	try    *graph.Try
	told   opening
	tokens int    // its limit, or zero
	outer  *visit // the agent whose tool has led to this node, or nil

	mu       sync.Mutex
	sessions map[*MCP]*session
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

// Owner returns the try of the agent node itself, whose state is the user's.
// The try of a tool has the conversation as its state.
func Owner(ctx context.Context) *graph.Try { return visitOf(ctx).try }

// use makes a call under a dependency, if it names one. The owner does the
// asking, because a dependency's Per reads the user's state.
func use(ctx context.Context, dependency string, call func() error) error {
	if dependency == "" {
		return call()
	}
	return Owner(ctx).Use(ctx, dependency, call)
}

// checkTokens fails once this agent, or one that has called it, is at its limit. more are spent too, and not on record.
func (v *visit) checkTokens(more int) error {
	for who := "the agent"; v != nil; v, who = v.outer, "the agent that called it" {
		if v.tokens == 0 {
			continue
		}
		spent, err := v.try.Spent()
		if err != nil {
			return err
		} else if total := spent.SinceReplay + more; total >= v.tokens {
			return failure.New(failure.Structural, fmt.Sprintf("%s has spent %d tokens; its limit is %d", who, total, v.tokens))
		}
	}
	return nil
}
