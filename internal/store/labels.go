package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/record"
)

// All of a shard's labels are in one sorted set, in the order of their text, so a label costs no key of its own and
// a script declares one key for any. An entry is a term, a time in hexadecimal and a job's id. A job that
// finishes adds its entries to a second set, by when they expire.
//
// A term is the same for a value and for its hidden form, so a label that is hidden later keeps its entry.
//
// The record of a business key outlives its job. So that an erasure still finds it, the finish also
// leaves entries from the job's id and labels to that record's id.
const (
	termDigits = 20
	timeDigits = 14
)

func labelsKey(prefix string) string      { return prefix + "labels" }
func labelExpiryKey(prefix string) string { return prefix + "labels:expiry" }

func term(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:termDigits/2])
}

func labelTerm(key, value string) string   { return term("job", key, label.Hide(value)) }
func keysOfJobTerm(id string) string       { return term("keys of", id) }
func keysOfLabelTerm(key, v string) string { return term("keys under", key, label.Hide(v)) }
func (p Place) entry(term string) string {
	return fmt.Sprintf("%s%0*x%s", term, timeDigits, p.At, p.ID)
}

func placeOfEntry(entry string) (p Place) {
	if len(entry) > termDigits+timeDigits {
		p.At, _ = strconv.ParseInt(entry[termDigits:termDigits+timeDigits], 16, 64) // only entry writes it
		p.ID = entry[termDigits+timeDigits:]
	}
	return p
}

// labelEntries returns a job's entries, each on a line. An id has no line break.
func labelEntries(p Place, labels map[string]string) (lines string) {
	for key, value := range labels {
		lines += p.entry(labelTerm(key, value)) + "\n"
	}
	return lines
}

// expiringEntries returns the entries that a finished job leaves, each after its lifetime in milliseconds.
func (f *Final) expiringEntries(id string, retention time.Duration) string {
	var lines strings.Builder
	add := func(life time.Duration, entry string) { fmt.Fprintf(&lines, "%d %s\n", life.Milliseconds(), entry) }
	for key, value := range f.Labels {
		add(retention, PlaceOf(id, f.Enqueued).entry(labelTerm(key, value)))
	}
	for shared, keep := range f.BusinessKeys {
		pointer := Place{ID: shared + " " + term(id)}
		add(keep, pointer.entry(keysOfJobTerm(id)))
		for key, value := range f.Labels {
			add(keep, pointer.entry(keysOfLabelTerm(key, value)))
		}
	}
	return lines.String()
}

// indexLabels comes before the write that stores the batch, so that no job has a label by which it cannot be found.
func (l *Lease) indexLabels(ctx context.Context, b record.Batch) error {
	labels := b.Labels()
	if labels == nil {
		return nil
	}
	_, err := l.store.write(ctx, labelledScript, []string{labelsKey(l.prefix), labelExpiryKey(l.prefix)}, labelEntries(PlaceOf(l.id, l.enqueued), labels))
	return err
}

// AllLabels returns those that the job began with, and those that its steps have given it.
func (j *Job) AllLabels() map[string]string {
	if j.Final != nil {
		return j.Final.Labels
	}
	return j.Records.AllLabels(j.Labels)
}
