// Package takers serves the programs that run tasks: they take one, beat while they work on it, and finish it.
// The same three verbs go over HTTP and NATS. All state is in Redis, so each request may reach another process.
package takers

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/store/deps"
)

// workLimit bounds the steps of a verb. They do not stop for a caller that has gone, since a half-done take would cost a lease.
const workLimit = 20 * time.Second

// Service is one process's part. It is safe for concurrent use.
type Service struct {
	client  *handover.Client
	gate    *deps.Gate
	witness witness
	// report gets the errors that takers are not told in full.
	report func(error)
	// used says that a task has been taken here since the sweep last looked.
	used atomic.Bool

	mu    sync.Mutex
	lines map[lineKey]*line
}

// New returns a service, which needs Sweep to be running.
func New(c *handover.Client, report func(error)) *Service {
	return &Service{client: c, gate: deps.NewGate(c.Store, c.Namespace, 0, rand.Float64), witness: witness{client: c}, report: report, lines: map[lineKey]*line{}}
}

// Refusal is an error that a taker may read. Its status is HTTP's.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// take is one taker's hold on an offer. Its token leads to the offer, and only the secret in it is the taker's own.
type take struct {
	store.OfferRef
	secret string
}

func (t take) token() string {
	return strings.Join([]string{t.Name, t.ID, base64.RawURLEncoding.EncodeToString([]byte(t.Job)), t.secret}, ".")
}

func parseToken(token string) (take, error) {
	parts := append(strings.SplitN(token, ".", 4), "", "", "")
	job, err := base64.RawURLEncoding.DecodeString(parts[2])
	if err != nil || !names.Valid(parts[0]) || !names.Valid(parts[1]) || len(job) > names.TextBytes || !names.Valid(parts[3]) {
		return take{}, refuse(http.StatusBadRequest, `"token" is missing or damaged; send the one that the take gave`)
	}
	return take{store.OfferRef{Name: parts[0], ID: parts[1], Job: string(job)}, parts[3]}, nil
}

func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), workLimit)
}

// permit returns a take's place under its dependency, or nil if it has none.
func (s *Service) permit(o *store.Offer, secret string) *deps.Permit {
	g := o.Gate
	if g == nil {
		return nil
	}
	d := &graph.Dependency{Name: g.Name, Failures: g.Failures, Cooldown: g.Cooldown, Concurrency: g.Concurrency, Rate: g.Rate, RatePer: g.RatePer}
	return s.gate.Permit(d, g.Per, secret, o.Lease, o.TakenAt)
}

func (s *Service) emit(o *store.Offer, e events.Event) {
	e.At, e.Job, e.Graph, e.Node, e.Attempt = time.Now().UTC(), o.Job, o.Graph, o.Node, o.Attempt
	s.client.Emit(e)
}

// ended follows any verb that has ended an offer.
func (s *Service) ended(ctx context.Context, o *store.Offer) {
	if p := s.permit(o, o.Secret); p != nil && o.Verdict == store.OfferTimedOut {
		p.Leave(ctx, o.Err(o.Name))
	}
	if err := s.client.OfferEnded(ctx, o.Job); err != nil && ctx.Err() == nil {
		s.report(fmt.Errorf("job %q is woken later for its task %q: %w", o.Job, o.Name, err))
	}
}
