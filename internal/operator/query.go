package operator

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Statuses lists every status, those that need attention first.
func Statuses() []jobs.Status {
	return []jobs.Status{jobs.Dead, jobs.Paused, jobs.Running, jobs.Waiting, jobs.Queued, jobs.Succeeded, jobs.Cancelled, jobs.Discarded, jobs.Undone, jobs.Skipped}
}

// Query chooses the jobs that match every field that is set. Package checkpoints has the same type, and says what each means.
type Query struct {
	Status       jobs.Status
	Graph, Queue string
	Labels       map[string]string
	Search       string
	Since, Until time.Time
	Asking       bool
	Unfetched    bool
	After        string
}

// Check refuses a query that no job could match, with jobs.ErrInvalid.
func (q Query) Check() error {
	_, err := q.span()
	if q.Graph != "" {
		err = cmp.Or(err, wire.CheckName("graph", q.Graph))
	}
	if q.Queue != "" {
		err = cmp.Or(err, wire.CheckName("queue", q.Queue))
	}
	switch err = cmp.Or(err, label.CheckQuery(q.Labels)); {
	case err != nil:
		return badArgument(err.Error())
	case q.Status != "" && !slices.Contains(Statuses(), q.Status):
		return Invalid("there is no status %.60q; use one of %v", q.Status, Statuses())
	case !q.Until.IsZero() && q.Until.Before(q.Since):
		return Invalid("until comes before since, so no job could match")
	}
	return nil
}

func (q Query) span() (store.Span, error) {
	span := store.Span{Before: store.Latest, Since: store.PlaceOf("", q.Since).At}
	if !q.Until.IsZero() {
		span.Before = store.PlaceOf("", q.Until)
	}
	if q.After == "" {
		return span, nil
	}
	text, errText := base64.RawURLEncoding.DecodeString(q.After)
	at, id, found := strings.Cut(string(text), " ")
	after, errAt := strconv.ParseInt(at, 10, 56)
	if errText != nil || errAt != nil || !found || after < 0 {
		return span, Invalid("%.40q is no cursor; give the one that the last page ended with", q.After)
	}
	if place := (store.Place{At: after, ID: id}); place.Compare(span.Before) < 0 {
		span.Before = place
	}
	return span, nil
}

func cursor(p store.Place) string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(p.At, 10) + " " + p.ID))
}

func (q Query) matchesID(id string) bool {
	return q.Search == "" || strings.Contains(strings.ToLower(id), strings.ToLower(q.Search))
}

// matches leaves the labels to its caller, since a record shows none that is secret.
func (q Query) matches(r jobs.Record) bool {
	return q.matchesID(r.ID) && (!q.Asking || len(r.Questions) > 0) &&
		cmp.Or(q.Status, r.Status) == r.Status && cmp.Or(q.Graph, r.Graph) == r.Graph && cmp.Or(q.Queue, r.Queue) == r.Queue
}
