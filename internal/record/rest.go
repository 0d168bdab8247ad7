package record

import "time"

// Rest spares a task that waits beside others a try each time that one of them wakes the job.
type Rest struct {
	Until time.Time `json:"until"`
	// Since is when its last try began, and Changes the job's count of them then. An operator's
	// release or edit after that may have ended the wait, and only a try can tell.
	Since   time.Time `json:"since"`
	Changes int       `json:"changes,omitempty"`
}

// End returns when the task must be tried again. r may be nil. released is the job's LastRelease.
func (r *Rest) End(changes int, released time.Time) time.Time {
	if r == nil || r.Changes != changes || released.After(r.Since) {
		return time.Time{}
	}
	return r.Until
}

// LastRelease is when an operator last ended the job's waits for any dependency. It scans every record.
func (r Records) LastRelease() (at time.Time) {
	for _, key := range r.keys(prefixRelease) {
		var last release
		if _, _ = r.read(key, &last); last.At.After(at) { // a damaged one ends no wait
			at = last.At
		}
	}
	return at
}
