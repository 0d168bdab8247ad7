package record

import (
	"slices"
	"strings"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// Retrace is where a job stood when it was last replayed. The rollout that replayed it watches for it to get further.
type Retrace struct {
	Rollout string `json:"rollout"`
	// Path is the task that failed, if one did and the job goes on in the same thread.
	Path   string `json:"path,omitempty"`
	Thread int    `json:"thread,omitempty"` // the earliest in which progress counts
	Step   int    `json:"step,omitempty"`
}

// BeginRetrace returns the record for a command that replays the job.
func (r Records) BeginRetrace(c Command) Record {
	cursor, _ := r.Cursor("") // the run reports any damage
	t := Retrace{Rollout: c.Rollout, Thread: cursor.Thread, Step: cursor.Step}
	if f, _ := r.Failure(); c.Fresh {
		t.Thread = max(t.Thread+1, c.Thread)
	} else if f != nil && f.Conflict == "" && !cursor.Routing && r.Unfinished(f.Path) {
		t.Path = f.Path
	}
	return Record{KeyRetrace, jsonx.Must(t)}
}

// Retrace returns the job's. It is zero if there is none.
func (r Records) Retrace() (t Retrace) {
	_, _ = r.read(KeyRetrace, &t) // only BeginRetrace writes it
	return t
}

// Keys lists the records that Retraced reads.
func (t Retrace) Keys() []string {
	keys := []string{KeyRetrace, KeyFailure, KeyUndoing, prefixCursor}
	if t.Path != "" {
		for _, path := range Lineage(t.Path) {
			keys = append(keys, prefixTask+path, prefixCursor+path, prefixUndo+strings.TrimSuffix(path, "<"))
		}
	}
	return keys
}

// Retraced reports whether the job has got past the place where it died.
func (r Records) Retraced(t Retrace) bool {
	c, _ := r.Cursor("")
	switch {
	case r[KeyFailure] != nil: // the replay has not begun, or has failed
		return false
	case t.Path != "" && c.Thread == t.Thread:
		return !r.Unfinished(t.Path)
	}
	return c.Thread >= t.Thread && c.Step > t.Step
}

// Merged has, by field, the digests of the values that replays have merged into a job's state. A replay that
// halts is repeated as a whole, and a sum must not grow twice in the jobs that it had come to.
type Merged map[string][]string

// Merged returns the job's.
func (r Records) Merged() Merged {
	merged := Merged{}
	_, _ = r.read(keyMerged, &merged) // only Record writes it
	return merged
}

// Record returns the digests as they are stored.
func (m Merged) Record() Record { return Record{keyMerged, jsonx.Must(m)} }

// Take notes a replay's edit, and returns the fields of its merge that the state has had already.
func (m Merged) Take(c Command) (repeats []string) {
	const mostByField = 20
	if c.Fresh {
		clear(m)
	}
	if len(c.Set) > 0 {
		for _, field := range graph.SplitState(string(c.Set)).Names() {
			delete(m, field)
		}
	}
	if len(c.Merge) == 0 || !c.Replay {
		return nil
	}
	merge := graph.SplitState(string(c.Merge))
	for _, field := range merge.Names() {
		if digest := jsonx.InputDigest(field, []byte(merge.Field(field))); slices.Contains(m[field], digest) {
			repeats = append(repeats, field)
		} else {
			m[field] = append(m[field][max(len(m[field])-mostByField, 0):], digest)
		}
	}
	return repeats
}
