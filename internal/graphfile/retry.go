package graphfile

import (
	"cmp"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph/policy"
)

// noWait stands for a backoff of 0s, since a policy inherits a field that is zero.
const noWait = time.Nanosecond

var retryKeys = []string{"attempts", "backoff", "factor", "max_backoff", "jitter", "for", "on"}

// Retry compiles a retry policy.
func (c *Compiler) Retry(n *yaml.Node) failure.Policy {
	f := c.Fields(n, "retry", retryKeys...)
	p := failure.Policy{
		Attempts: c.Int(f.Get("attempts"), 1), Factor: c.Float(f.Get("factor")),
		Jitter: c.Float(f.Get("jitter")), For: c.Duration(f.Get("for")),
	}
	if backoff := f.Get("backoff"); backoff != nil {
		p.Backoff = max(c.wait(backoff), noWait)
	}
	if longest := f.Get("max_backoff"); longest != nil {
		p.MaxBackoff = max(c.wait(longest), noWait)
	}
	if factor := f.Get("factor"); factor != nil && p.Factor < 1 {
		c.Failf(factor, "factor is %v; it must be 1 or more", p.Factor)
	}
	if jitter := f.Get("jitter"); p.Jitter < 0 || p.Jitter > 1 {
		c.Failf(jitter, "jitter is a share from 0 to 1, such as 0.2, not %s", jitter.Value)
	}
	p.NoJitter = f.Get("jitter") != nil && p.Jitter == 0
	if on := f.Get("on"); on != nil && on.Value == "any" {
		p.If = failure.Always
	} else if on != nil {
		p.On = c.classes(on)
	}
	if err := policy.Validate(p); err != nil {
		c.Failf(n, "retry: %v", err)
	}
	return p
}

// nodeRetry keeps a backoff of 0s from growing, without capping nodes that state their own.
func (c *Compiler) nodeRetry(n *yaml.Node) failure.Policy {
	p := c.Retry(n)
	if cmp.Or(p.Backoff, c.graph.Retry.Backoff) == noWait {
		p.MaxBackoff = noWait
	}
	return p
}

// classes is never nil, so that an empty list is not taken for an absent one.
func (c *Compiler) classes(n *yaml.Node) []failure.Class {
	classes := []failure.Class{}
	for _, item := range c.List(n) {
		if item.Value == "any" {
			c.Failf(item, "any stands alone, as in retry: {on: any}")
		} else if status, _ := strconv.Atoi(item.Value); status >= 400 && status <= 599 {
			c.Failf(item, `"on" takes classes, not statuses; %d is %s`, status, failure.Classify(failure.HTTP(status, nil, nil)).Class)
		}
		classes = append(classes, failure.Class(c.Choice(item, "a failure class", classNames()...)))
	}
	return classes
}

func classNames() []string {
	var names []string
	for _, class := range failure.Classes() {
		names = append(names, string(class))
	}
	return names
}
