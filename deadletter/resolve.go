package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
)

// Outcome is what an operator has found out about an effect.
type Outcome string

// The outcomes.
const (
	// Happened makes a replay skip the call and use the result that was given.
	Happened Outcome = "happened"
	// DidNotHappen makes a replay call again, under a new key.
	DidNotHappen Outcome = "did_not_happen"
)

// ResolveOptions say what became of an effect. Outcome is required.
type ResolveOptions struct {
	Options
	Outcome Outcome
	// Result is what the call would have returned, for an effect that happened. Default: null.
	Result json.RawMessage
	// Effect is the effect's name, node, "node/name" or key. It is needed where a job has several to resolve.
	Effect string
	// Correct allows another result for an effect that somebody else has resolved as happened.
	Correct bool
}

// Resolve records the outcome of one effect in each selected job. The jobs stay
// dead until they are replayed.
//
// It accepts any effect in doubt. It accepts a keyed effect with no known outcome only if the job is selected by
// its id or the effect is named: [DidNotHappen] gives the effect a new key, so a wrong answer makes it happen twice.
//
// An effect that was resolved as happened can be named again, to correct its result: by the operator
// who resolved it, or with Correct. So of two operators who look at the same doubt, the second is told.
func (c *Client) Resolve(ctx context.Context, s Selection, o ResolveOptions) (_ Summary, err error) {
	switch {
	case o.Outcome != Happened && o.Outcome != DidNotHappen:
		return Summary{}, invalid("the outcome is %.60q; use %s or %s", o.Outcome, Happened, DidNotHappen)
	case o.Outcome == DidNotHappen && o.Result != nil:
		return Summary{}, invalid("an effect that did not happen has no result")
	}
	if o.Result, err = operator.Argument("result", o.Result, jsonx.Compact); err != nil {
		return Summary{}, err
	}
	ch, err := c.begin(ctx, s, o.Options)
	if err != nil {
		return Summary{}, err
	}
	return ch.applyToAll(ctx, func(ctx context.Context, l letter, j *store.Job, at standing) error {
		if at != current {
			return operator.Refuse("job %q has lost its checkpoint, and with it the record of its effects", l.ID)
		}
		effect, err := j.Records.ToResolve(o.Effect, len(s.IDs) > 0)
		if err != nil {
			if effect, err = toCorrect(j, o, operator.Refuse("job %q %v", j.ID, err)); err != nil {
				return err
			}
		} else if effect.Offer != nil {
			return operator.Refuse("job %q has %s still with a taker, which will record its outcome; let that end, or stop the taker", j.ID, effect.Title())
		}
		return c.resolve(ctx, j, effect, o)
	})
}

// toCorrect is for a job with no such effect to resolve, which is the refusal. It finds one whose result an operator gave or erased.
// Without this, a result that the node cannot read would leave the job dead for good.
func toCorrect(j *store.Job, o ResolveOptions, refusal error) (record.Effect, error) {
	history := j.Records.Events()
	effects, _ := j.Records.Effects() // what is readable
	if slices.ContainsFunc(effects, func(e record.Effect) bool { return e.Unresolved() && (o.Effect == "" || e.AnswersTo(o.Effect)) }) {
		return record.Effect{}, refusal
	}
	effects = slices.DeleteFunc(j.Records.WithoutCopies(effects), func(e record.Effect) bool {
		return o.Effect != "" && !e.AnswersTo(o.Effect) || !e.Erased && record.LastResolution(history, e).Kind == ""
	})
	if len(effects) == 0 {
		return record.Effect{}, refusal
	} else if len(effects) > 1 {
		return record.Effect{}, operator.Refuse("job %q has no effect in doubt; to correct a result, name one of %s", j.ID, record.EffectNames(effects))
	}
	e, last := effects[0], record.LastResolution(history, effects[0])
	correctable := slices.ContainsFunc(j.Records.Correctable(), func(other record.Effect) bool { return other.ID == e.ID })
	own := o.Effect != "" && last.By == o.By && !strings.HasPrefix(o.By, operator.Anonymous)
	switch told := fmt.Sprintf("job %q has no effect in doubt: %s recorded at %s that in node %q, %s",
		j.ID, cmp.Or(last.By, operator.Anonymous), last.At.Format(time.RFC3339), e.Node, last.Message); {
	case e.Erased && o.Result != nil:
		return e, nil
	case e.Erased:
		return e, operator.Refuse("job %q: %s happened, and needs a result in place of the one that was erased", j.ID, e.Title())
	case !correctable || o.Result == nil || bytes.Equal(e.Result, o.Result):
		return e, operator.Refuse("%s", told)
	case !own && !o.Correct:
		return e, operator.Refuse("%s, with the result %s; to replace that, add --correct", told, record.Cut(string(e.Shown(j.Mask()).Result), 200))
	}
	return e, nil
}

func (c *Client) resolve(ctx context.Context, j *store.Job, e record.Effect, o ResolveOptions) (err error) {
	// A business key's record decides, so it goes first. Resolving again copies it to the job.
	if e.Shared != "" {
		if o.Result, err = c.resolveShared(ctx, j, e, o); err != nil {
			return err
		}
	}
	resolution := j.Records.Resolve(e, o.Outcome == Happened, o.Result, o.By, time.Now())
	event := resolution.Event
	_, err = c.handover.Store.Amend(ctx, store.Amendment{
		ID: j.ID, Queue: j.Queue, Generation: j.Generation, Move: store.Resolve, Batch: resolution.Batch, Expect: resolution.Expect,
	})
	if err == nil {
		event.Job, event.Graph = j.ID, j.Graph
		c.handover.Emit(event)
	}
	return err
}

// resolveShared resolves a business key's record, and returns the result that it then holds.
func (c *Client) resolveShared(ctx context.Context, j *store.Job, own record.Effect, o ResolveOptions) (json.RawMessage, error) {
	shared, err := c.readShared(ctx, j, own)
	if err != nil {
		return nil, err
	}
	switch known := shared.outcome(own); {
	case own.Erased && !shared.Erased && known == Happened && !bytes.Equal(o.Result, shared.Result):
		return nil, operator.Refuse("job %q: %s has been given a result through another job; replay this one", j.ID, own.Title())
	case known == "", own.State == record.EffectDone: // it is open, or its result is being corrected
	case known == o.Outcome && o.Result != nil && !jsonx.Same(string(o.Result), string(shared.Result)):
		return nil, operator.Refuse("job %q: the record of its business key already has another result for %s; give no result, to take that one", j.ID, own.Title())
	case known == o.Outcome:
		return shared.Result, nil
	default:
		return nil, operator.Refuse("job %q: the record of its business key already says that %s", j.ID, own.Verdict(known == Happened))
	}
	resolved := shared.Resolved(o.Outcome == Happened, o.Result)
	next := resolved.SharedValue()
	now, err := c.handover.Store.SwapShared(ctx, own.Shared, shared.stored, next, resolved.Retention())
	if err == nil && !bytes.Equal(now, next) {
		err = store.ErrChanged
	}
	return o.Result, err
}

// sharedRecord is a business key's record. If Redis has lost it, the job's own copy stands in.
type sharedRecord struct {
	record.Effect
	stored []byte
}

func (c *Client) readShared(ctx context.Context, j *store.Job, own record.Effect) (sharedRecord, error) {
	stored, err := c.handover.Store.SwapShared(ctx, own.Shared, nil, nil, 0)
	if err != nil || stored == nil {
		return sharedRecord{Effect: own}, err
	}
	shared := sharedRecord{stored: stored}
	if err := json.Unmarshal(stored, &shared.Effect); err != nil {
		return shared, operator.Refuse("job %q: the record of the business key of effect %q is damaged: %v", j.ID, own.Name, err)
	}
	return shared, nil
}

// outcome is what became of the call that a job's own copy describes, or empty if that is still open.
func (s sharedRecord) outcome(own record.Effect) Outcome {
	switch {
	case s.Rekeyed != own.Rekeyed, s.State == record.EffectClear:
		return DidNotHappen
	case s.State == record.EffectDone:
		return Happened
	}
	return ""
}
