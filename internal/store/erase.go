package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// Erase replaces a finished job's record with one that has none of its data. Its labels go last of all,
// so that an erasure which is cut short can find the job again.
func (s *Store) Erase(ctx context.Context, j *Job, by string, now time.Time) error {
	r := *j.Final
	for _, e := range r.Effects { // the first key of an effect is the id of its business key's record, if it has one
		if err := s.eraseResult(ctx, e.Key); err != nil {
			return err
		}
	}
	r.InputDigest, r.Input, r.InputStart, r.InputSize, r.Output, r.Labels, r.Steps, r.StepsCut = "", nil, "", 0, nil, nil, nil, false
	r.OrderKey, r.Tenant = "", ""
	r.ErasedAt, r.Effects = now.UTC().Truncate(time.Millisecond), slices.Clone(r.Effects)
	for i := range r.Effects {
		r.Effects[i].Result = nil
	}
	if r.Failure != nil {
		r.Failure = new(*r.Failure)
		r.Failure.Message, r.Failure.Detail = "erased", ""
	}
	history := append(slices.Clone(r.History), events.Event{Kind: events.Erased, At: r.ErasedAt, By: by})
	for i, e := range history {
		if e.Kind != events.Resolved && e.Kind != events.Replayed { // whose words are Cairn's own
			history[i].Message = ""
		}
	}
	final := Final{Record: r, Format: j.Format, Enqueued: j.Enqueued, Undid: j.Undid, History: jsonx.Must(history)}
	return s.unlabel(ctx, s.prefix(j.ID), j.ID, labelEntries(PlaceOf(j.ID, j.Enqueued), j.Final.Labels), final.appendTo(nil))
}

func (s *Store) unlabel(ctx context.Context, prefix, id, entries string, final []byte) error {
	_, err := s.write(ctx, eraseScript, []string{labelsKey(prefix), labelExpiryKey(prefix), prefix + "done:" + id}, entries, final)
	return err
}

// EraseResultsOfJob erases the results of the business keys that a job has used, even if the job has expired. It returns how many.
func (s *Store) EraseResultsOfJob(ctx context.Context, id string) (int, error) {
	return s.eraseResults(ctx, s.prefix(id), []string{keysOfJobTerm(id)})
}

// EraseResultsOfLabels is EraseResultsOfJob for the finished jobs that had all of some labels.
func (s *Store) EraseResultsOfLabels(ctx context.Context, labels map[string]string) (erased int, err error) {
	var terms []string
	for key, value := range labels {
		terms = append(terms, keysOfLabelTerm(key, value))
	}
	for _, prefix := range s.prefixes {
		n, err := s.eraseResults(ctx, prefix, terms)
		if erased += n; err != nil {
			return erased, err
		}
	}
	return erased, nil
}

// eraseResults takes the records that all of the terms lead to.
func (s *Store) eraseResults(ctx context.Context, prefix string, terms []string) (erased int, err error) {
	found := map[Place][]string{}
	for _, term := range terms {
		entries, err := s.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: labelsKey(prefix), Start: "[" + term, Stop: "(" + term + "g", ByLex: true}).Result()
		if err != nil {
			return 0, fmt.Errorf("redis: %w", err)
		}
		for _, entry := range entries {
			found[placeOfEntry(entry)] = append(found[placeOfEntry(entry)], entry)
		}
	}
	for pointer, entries := range found {
		if len(entries) < len(terms) {
			continue
		}
		shared, _, _ := strings.Cut(pointer.ID, " ")
		if err := s.eraseResult(ctx, shared); err != nil {
			return erased, err
		}
		if err := s.unlabel(ctx, prefix, "", strings.Join(entries, "\n"), nil); err != nil {
			return erased, err
		}
		erased++
	}
	return erased, nil
}

// eraseResult leaves an open call's record alone: it has no result, and its owner must find it unchanged.
func (s *Store) eraseResult(ctx context.Context, id string) error {
	stored, err := s.SwapShared(ctx, id, nil, nil, 0)
	for stored != nil && err == nil {
		e, damage := record.ParseShared(stored)
		next := e.WithoutResult().SharedValue()
		if damage != nil || e.State == record.EffectStarted || bytes.Equal(next, stored) {
			return damage
		}
		stored, err = s.SwapShared(ctx, id, stored, next, keepExpiry)
	}
	return err
}
