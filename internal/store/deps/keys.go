// Package deps guards the providers that jobs call: a circuit breaker, limits on
// concurrency and rate, and an operator's hold, shared by all workers through Redis.
//
// A dependency has one gate, or one for each value of its `per`. Its keys share a hash tag:
//
//	ns:{dep:NAME}:gate:PER      hash: the breaker, and the line of callers that wait
//	ns:{dep:NAME}:calls:PER     sorted set: permits, by expiry
//	ns:{dep:NAME}:recent:PER    sorted set: the calls within the rate's period
//	ns:{dep:NAME}:gates         sorted set: each PER in use, by expiry
//	ns:{dep:NAME}:holds         hash: who holds each PER; "" holds them all
//	ns:deps, ns:deps:held       sets: the names in use, and those with a hold
//
// All but the holds expire when they are no longer used.
package deps

import (
	"strings"

	"github.com/cairn/cairn/internal/wire"
)

type keys struct{ namespace wire.Namespace }

func (k keys) names() string { return string(k.namespace) + ":deps" }
func (k keys) held() string  { return k.names() + ":held" }

func (k keys) of(name, kind string) string {
	return string(k.namespace) + ":{dep:" + name + "}:" + kind
}

// gate returns the keys in the order that the scripts take them.
func (k keys) gate(name, per string) []string {
	return []string{k.of(name, "gate:"+per), k.of(name, "calls:"+per), k.of(name, "recent:"+per), k.of(name, "holds"), k.of(name, "gates")}
}

// Shorten bounds a value of `per`, which comes from a job, and keeps long ones apart.
func Shorten(per string) string {
	const longest = 128
	if len(per) <= longest {
		return per
	}
	return strings.ToValidUTF8(per[:longest-32], "") + "~" + wire.IDToken(per)
}
