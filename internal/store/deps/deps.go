package deps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// State is what a gate does with a call just now.
type State string

// The states.
const (
	Closed    State = "closed"    // calls go through
	Open      State = "open"      // calls wait until the cooldown ends
	Probing   State = "probing"   // one call at a time tests the provider
	Throttled State = "throttled" // calls wait out a Retry-After
	Held      State = "held"      // calls wait for an operator
)

// Status is one gate.
type Status struct {
	Name     string        `json:"name"`
	Per      string        `json:"per,omitempty"`
	State    State         `json:"state"`
	Until    time.Time     `json:"until,omitzero"` // of Open and Throttled
	Failures int           `json:"failures"`       // in a row
	Class    failure.Class `json:"class,omitempty"`
	InFlight int64         `json:"in_flight"`
	HeldBy   string        `json:"held_by,omitempty"`
	// Warning is set for a hold that may be misspelt, and so may hold nothing.
	Warning string `json:"warning,omitempty"`

	inUse bool
}

// Deps is the operator's view of a namespace's dependencies.
type Deps struct {
	client redis.UniversalClient
	store  *store.Store
	keys   keys
}

// New returns the view. The caller keeps client and closes it.
func New(client redis.UniversalClient, namespace wire.Namespace) *Deps {
	return &Deps{client: client, store: store.New(client, namespace, store.Options{}), keys: keys{namespace}}
}

// List returns the gates that are in use or held, by name and value.
func (d *Deps) List(ctx context.Context) ([]Status, error) {
	pipe := d.client.Pipeline()
	used, held, now := pipe.SMembers(ctx, d.keys.names()), pipe.SMembers(ctx, d.keys.held()), pipe.Time(ctx)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	all := []Status{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(used.Val(), held.Val())))) {
		gates, err := d.gates(ctx, name, now.Val())
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
		all = append(all, gates...)
	}
	if len(held.Val()) == 0 {
		return all, nil
	}
	shapes, err := d.store.Shapes(ctx)
	known := used.Val()
	for _, shape := range shapes {
		known = append(known, shape.Dependencies...)
	}
	warn(all, known)
	return all, err
}

// warn marks the holds on names that no graph has, and on values of per that no job has used lately.
func warn(all []Status, names []string) {
	for i, s := range all {
		switch {
		case s.State != Held:
		case !slices.Contains(names, s.Name):
			all[i].Warning = fmt.Sprintf("no graph has a dependency %q, so this holds nothing yet", s.Name) + didYouMean(s.Name, names)
		case s.Per != "" && !s.inUse:
			var values []string
			for _, other := range all {
				if other.Name == s.Name && other.inUse {
					values = append(values, other.Per)
				}
			}
			all[i].Warning = fmt.Sprintf("no job has called %s for %q lately", s.Name, s.Per) + didYouMean(s.Per, values)
		}
	}
}

func didYouMean(name string, known []string) string {
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
	}
	if len(known) > 0 {
		if nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= min(2, len(name)/3) {
			return fmt.Sprintf("; did you mean %q?", nearest)
		}
	}
	return "; check its spelling"
}

func (d *Deps) gates(ctx context.Context, name string, now time.Time) ([]Status, error) {
	afterNow := "(" + strconv.FormatInt(now.UnixMilli(), 10)
	pipe := d.client.Pipeline()
	inUse := pipe.ZRangeArgs(ctx, redis.ZRangeArgs{Key: d.keys.of(name, "gates"), Start: afterNow, Stop: "+inf", ByScore: true})
	holds := pipe.HGetAll(ctx, d.keys.of(name, "holds"))
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	used := map[string]bool{} // by each value that is listed
	for per := range holds.Val() {
		used[per] = false
	}
	for _, per := range inUse.Val() {
		used[per] = true
	}
	for per := range holds.Val() { // of a hold's two names, the secret one is listed once jobs have come under it
		switch secret := record.SecretPer(per); {
		case per == "":
		case !used[secret]:
			delete(used, secret)
		case !used[per]:
			delete(used, per)
		}
	}
	values := slices.Sorted(maps.Keys(used))
	fields, calls := make([]*redis.MapStringStringCmd, len(values)), make([]*redis.IntCmd, len(values))
	for i, per := range values {
		keys := d.keys.gate(name, per)
		fields[i], calls[i] = pipe.HGetAll(ctx, keys[0]), pipe.ZCount(ctx, keys[1], afterNow, "+inf")
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	gates := make([]Status, len(values))
	for i, per := range values {
		gates[i] = describe(fields[i].Val(), now)
		gates[i].Name, gates[i].Per, gates[i].InFlight = name, per, calls[i].Val()
		gates[i].inUse = used[per]
		for _, key := range []string{"", per} {
			if by, held := holds.Val()[key]; held {
				gates[i].State, gates[i].HeldBy, gates[i].Until = Held, by, time.Time{}
			}
		}
	}
	return gates, nil
}

func describe(fields map[string]string, now time.Time) Status {
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(fields[name], 10, 64) // absent is 0
		return n
	}
	s := Status{State: Closed, Failures: int(number("failures"))}
	if s.Failures > 0 {
		s.Class = failure.Class(fields["class"])
	}
	switch open, retry := number("open_until"), number("retry_at"); {
	case open > now.UnixMilli():
		s.State, s.Until = Open, time.UnixMilli(max(open, retry)).UTC()
	case retry > now.UnixMilli():
		s.State, s.Until = Throttled, time.UnixMilli(retry).UTC()
	case open > 0:
		s.State = Probing
	}
	return s
}

// Hold makes every call wait until Release. An empty per holds all of the dependency's gates.
func (d *Deps) Hold(ctx context.Context, name, per, by string) error {
	if err := wire.CheckName("dependency", name); err != nil {
		return err
	}
	// Listed first, so that no hold is ever out of sight.
	if err := d.change(ctx, "SADD", d.keys.held(), name); err != nil {
		return err
	}
	var fields []any
	for _, gate := range GatesOf(per) {
		fields = append(fields, gate, by)
	}
	return d.change(ctx, "HSET", d.keys.of(name, "holds"), fields...)
}

// GatesOf returns the names that the gate for a value of per may have. Only a job knows whether the value is a secret.
func GatesOf(per string) []string {
	if per == "" || strings.HasPrefix(per, record.SecretPerStart) {
		return []string{Shorten(per)}
	}
	return []string{Shorten(per), record.SecretPer(per)}
}

var changeScript = store.NewScript("change", `return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))`)

// change runs a command that works on a full Redis, and outlives a failover.
func (d *Deps) change(ctx context.Context, command, key string, args ...any) error {
	_, err := d.store.EvalDurably(ctx, changeScript, []string{key}, append([]any{command}, args...)...)
	return err
}

// Release lifts a hold, closes the breaker and forgets a Retry-After. An empty per does so for all of the
// dependency's gates, but leaves the holds on single values, which have reasons of their own.
func (d *Deps) Release(ctx context.Context, name, per string) error {
	all, err := d.List(ctx)
	if err != nil {
		return err
	}
	holds, gates := d.keys.of(name, "holds"), GatesOf(per)
	held, err := d.client.HGetAll(ctx, holds).Result()
	all = slices.DeleteFunc(all, func(s Status) bool { return s.Name != name || per != "" && !slices.Contains(gates, s.Per) })
	switch _, whole := held[""]; {
	case err != nil:
		return fmt.Errorf("redis: %w", err)
	case whole && per != "":
		return fmt.Errorf("dependency %q is %w; release it without naming a value", name, ErrHeldWhole)
	case len(all) == 0:
		return fmt.Errorf("%w: %q", ErrUnknown, name)
	}
	var lifted []any
	for gate := range held {
		if slices.Contains(gates, gate) || gate != "" && record.SecretPer(gate) == per {
			lifted = append(lifted, gate)
		}
	}
	if len(lifted) > 0 {
		if err := d.change(ctx, "HDEL", holds, lifted...); err != nil {
			return err
		}
	}
	pipe := d.client.Pipeline()
	for _, s := range all {
		pipe.HDel(ctx, d.keys.gate(name, s.Per)[0], "open_until", "probe", "retry_at", "failures", "class", "since", "successes", "line")
	}
	left := pipe.HLen(ctx, holds)
	if _, err = pipe.Exec(ctx); err == nil && left.Val() == 0 {
		err = d.client.SRem(ctx, d.keys.held(), name).Err()
	}
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}

// ErrUnknown means that no such gate is in use or held.
var ErrUnknown = errors.New("no such dependency is in use or held")

// ErrHeldWhole means that one gate cannot be released while all of its dependency's are held.
var ErrHeldWhole = errors.New("held as a whole")
