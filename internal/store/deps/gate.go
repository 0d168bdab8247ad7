package deps

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"embed"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

const (
	defaultCooldown = 30 * time.Second
	// freesSlot is a wait just too long for a worker to sleep through.
	freesSlot = 600 * time.Millisecond
	// A name is listed for listedFor after its last use.
	listedFor = 20 * time.Minute
)

//go:embed lua
var sources embed.FS

func script(name string) *store.Script {
	common, errCommon := sources.ReadFile("lua/common.lua")
	body, err := sources.ReadFile("lua/" + name + ".lua")
	if err = cmp.Or(errCommon, err); err != nil {
		panic(err)
	}
	return store.NewScript("gate "+name, strings.ReplaceAll(string(common)+string(body), "FREES_SLOT", strconv.FormatInt(freesSlot.Milliseconds(), 10)))
}

var (
	enterScript = script("enter")
	leaveScript = script("leave")
	renewScript = script("renew")
	listScript  = store.NewScript("list", `redis.call('SADD', KEYS[1], ARGV[1]) return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)
)

// Gate is a worker's graph.Gate.
type Gate struct {
	store  *store.Store
	keys   keys
	lease  time.Duration
	random func() float64
	listed sync.Map // when each name was last put on the list
}

// NewGate returns a gate whose permits outlive their worker by lease at most.
func NewGate(store *store.Store, namespace wire.Namespace, lease time.Duration, random func() float64) *Gate {
	return &Gate{store: store, keys: keys{namespace}, lease: lease, random: random}
}

// Enter implements graph.Gate.
func (g *Gate) Enter(ctx context.Context, d *graph.Dependency, per string, c graph.Caller) (graph.Permit, graph.Delay, error) {
	p := g.Permit(d, per, cryptorand.Text(), g.lease, time.Time{})
	if delay, err := p.Enter(ctx, c); err != nil || delay.For != 0 {
		return nil, delay, err
	}
	// Not ctx: a call can outlast its job's lease, and holds its place for as long as it runs.
	var held context.Context
	held, p.letGo = context.WithCancel(context.WithoutCancel(ctx))
	go p.keep(held)
	return p, graph.Delay{}, nil
}

func (g *Gate) list(ctx context.Context, name string) error {
	if last, ok := g.listed.Load(name); ok && time.Since(last.(time.Time)) < 5*time.Second {
		return nil
	}
	g.listed.Store(name, time.Now())
	_, err := g.store.Eval(ctx, listScript, []string{g.keys.names()}, name, listedFor.Milliseconds())
	return err
}

// Permit is the place of one call. Any process that knows its token can renew it, or leave it.
type Permit struct {
	lease      time.Duration
	gate       *Gate
	dependency *graph.Dependency
	keys       []string
	args       []any // that every script starts with
	began      time.Time
	letGo      context.CancelFunc
}

// Permit returns the one with a token, whether or not that has entered. began is when it did.
func (g *Gate) Permit(d *graph.Dependency, per, token string, lease time.Duration, began time.Time) *Permit {
	per = Shorten(per)
	return &Permit{gate: g, lease: lease, dependency: d, keys: g.keys.gate(d.Name, per), args: []any{token, per, lease.Milliseconds()}, began: began, letGo: func() {}}
}

// Enter takes the place for one lease, or returns when to ask again.
func (p *Permit) Enter(ctx context.Context, c graph.Caller) (graph.Delay, error) {
	d := p.dependency
	if err := p.gate.list(ctx, d.Name); err != nil {
		return graph.Delay{}, err
	}
	wait, inLine, err := p.eval(ctx, enterScript, d.Failures, d.Concurrency, d.Rate, max(d.RatePer.Milliseconds(), 1), p.gate.random(), c.Probes, c.InLine)
	p.began = time.Now()
	return graph.Delay{For: wait.Abs(), Down: wait < 0, InLine: inLine}, err
}

// Renew keeps the place for another lease.
func (p *Permit) Renew(ctx context.Context) error {
	_, _, err := p.eval(ctx, renewScript)
	return err
}

// eval reads a reply that is a wait, or a list of one for a wait with a place in line.
func (p *Permit) eval(ctx context.Context, script *store.Script, args ...any) (wait time.Duration, inLine bool, err error) {
	result, err := p.gate.store.Eval(ctx, script, p.keys, append(p.args[:len(p.args):len(p.args)], args...)...)
	if err != nil {
		return 0, false, err
	}
	if place, err := result.Int64Slice(); err == nil && len(place) == 1 {
		return time.Duration(place[0]) * time.Millisecond, true, nil
	}
	ms, err := result.Int64()
	return time.Duration(ms) * time.Millisecond, false, err
}

func (p *Permit) keep(ctx context.Context) {
	ticker := time.NewTicker(p.lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if p.Renew(ctx) != nil {
				return
			}
		}
	}
}

// Leave implements graph.Permit.
func (p *Permit) Leave(ctx context.Context, result error) (wait time.Duration, probed bool) {
	p.letGo()
	ctx, cancel := context.WithTimeout(ctx, p.lease) // by then the permit has expired anyway
	defer cancel()
	verdict, class, hold := judge(result, time.Now())
	d := p.dependency
	wait, _, _ = p.eval(ctx, leaveScript, d.Failures, cmp.Or(d.Cooldown, defaultCooldown).Milliseconds(),
		verdict, string(class), hold.Milliseconds(), time.Since(p.began).Milliseconds())
	return wait.Abs(), wait < 0
}

// longestHold keeps one reply from stopping the fleet for days. The job that got it still waits in full.
const longestHold = time.Hour

// judge says what a call's result tells about its provider: up, down, none or unused.
func judge(result error, now time.Time) (verdict string, class failure.Class, hold time.Duration) {
	if result == nil {
		return "up", "", 0
	}
	if errors.Is(result, graph.ErrUnused) {
		return "unused", "", 0
	} else if graph.IsInterrupt(result) {
		return "none", "", 0
	}
	c := failure.Classify(result)
	if c.Class == failure.InDoubt {
		// What counts here is why the call went unanswered.
		if doubt, ok := errors.AsType[*failure.Error](result); ok && doubt.Err != nil {
			c = failure.Classify(doubt.Err)
		}
	}
	hold = min(max(c.RetryAfter, c.RetryAt.Sub(now), 0), longestHold)
	switch {
	case c.Status/100 == 2, c.Status == http.StatusNotFound:
		return "up", c.Class, 0 // whatever its class: the graph polls for something that is not ready
	case c.Class == failure.Transient, c.Class == failure.Timeout, c.Class == failure.Auth, c.Class == failure.Quota:
		return "down", c.Class, hold
	case c.Class == failure.Invalid && c.Status != 0:
		return "up", c.Class, 0 // it is well enough to refuse a request
	}
	return "none", c.Class, hold
}
