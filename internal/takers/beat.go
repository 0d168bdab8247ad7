package takers

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// ProgressBytes is the most of one report.
const ProgressBytes = 64 << 10

// BeatRequest is the body of a beat. Its JSON must be compact.
type BeatRequest struct {
	Token    string          `json:"token"`
	Progress json.RawMessage `json:"progress"`
}

// Beaten is its reply.
type Beaten struct {
	Stop bool `json:"stop"`
}

// checkProgress returns nil for none, and for one that it refuses.
func checkProgress(progress json.RawMessage) (json.RawMessage, error) {
	if len(progress) > ProgressBytes {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the progress is %d bytes; the limit is %d", len(progress), ProgressBytes)
	} else if err := jsonx.CheckNesting(progress, wire.DefaultNesting); err != nil {
		return nil, refuse(http.StatusBadRequest, "the progress is %v", err)
	} else if string(progress) == "null" {
		return nil, nil
	}
	return progress, nil
}

// Beat renews a take's lease, even if it refuses the progress.
func (s *Service) Beat(ctx context.Context, r BeatRequest, door store.Door) (Beaten, error) {
	t, err := parseToken(r.Token)
	if err != nil {
		return Beaten{}, err
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	progress, refusal := checkProgress(r.Progress)
	o, err := s.client.Store.BeatOffer(ctx, t.OfferRef, t.secret, door, progress)
	if err != nil {
		return Beaten{}, err
	}
	switch o.Verdict {
	case store.OfferStale:
		return Beaten{Stop: true}, nil
	case store.OfferTimedOut:
		s.ended(ctx, o)
		return Beaten{Stop: true}, nil
	case store.OfferMoved:
		s.emit(o, events.Event{Kind: events.Progress, Data: o.Shown(progress)})
	}
	// Neither is worth a task: each only runs out.
	if p := s.permit(o, t.secret); p != nil {
		_ = p.Renew(ctx)
	}
	if chore, length := suspectsTurn(o); o.Losses >= store.SuspectLosses && time.Since(o.TakenAt) < isolatedLeases*o.Lease {
		_ = s.client.Store.KeepTurn(ctx, chore, length)
	}
	if o.Verdict == store.OfferStop {
		return Beaten{Stop: true}, nil
	}
	return Beaten{}, refusal
}
