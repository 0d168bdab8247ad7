package graph

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"
)

// Busy is what becomes of a job whose key has a job already.
type Busy string

// The choices. The zero value is Queue.
const (
	Queue  Busy = "queue"
	Skip   Busy = "skip"
	Latest Busy = "latest"
)

// Order makes the jobs of one key run one at a time.
type Order struct {
	// Key must be pure. It sees the job's input.
	Key func(context.Context, View) (string, error)
	Rules
}

// Rules say how a job joins its line, and leaves it.
type Rules struct {
	Busy Busy
	// Debounce is how long a job waits for a newer one to replace it. AtMost, unless zero, bounds a run of such waits.
	Debounce time.Duration
	AtMost   time.Duration
	// Continues lets the line go on past a dead job.
	Continues bool
}

// Admission is a job's line and tenant, as its graph had them when a worker first met it.
type Admission struct {
	// Line is empty for a graph with no order. Key and Tenant are in the form of a label's value.
	Line   string
	Key    string
	Tenant string
	Rules
}

// Admits reports whether the graph's jobs wait for their turns in Redis.
func (g *Graph) Admits() bool { return g.Order != nil || g.Tenant != nil }

// LooksAhead reports whether a job of such a graph may overtake earlier ones, or replace them, or be skipped for them.
func (g *Graph) LooksAhead() bool {
	return g.Tenant != nil || g.Order.Debounce > 0 || g.Order.Busy == Skip || g.Order.Busy == Latest
}

// LineOf names the line of a key, in every version of a graph.
func LineOf(graph, key string) string {
	sum := sha256.Sum256([]byte(graph + "\n" + key))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// Problem is what is wrong with the rules, or empty.
func (r Rules) Problem() string {
	switch {
	case r.Busy != "" && r.Busy != Queue && r.Busy != Skip && r.Busy != Latest:
		return fmt.Sprintf("busy is %.40q; use queue, skip or latest", r.Busy)
	case r.Debounce < 0 || r.AtMost < 0:
		return "a debounce cannot be negative"
	case r.AtMost > 0 && r.Debounce == 0:
		return "at_most bounds a debounce, and there is none"
	case r.AtMost > 0 && r.AtMost < r.Debounce:
		return fmt.Sprintf("the debounce's at_most (%s) is less than the quiet that it waits for (%s)", r.AtMost, r.Debounce)
	}
	return ""
}
