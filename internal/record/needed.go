package record

import (
	"strings"

	"github.com/tidwall/gjson"
)

// A job's past is its history, its kept steps, and the effects and undos of the steps that are over. Operators read it, and it
// goes into the final record, but no later step needs it. So a job that waits lists what its next run must read.

func ofPast(key string) bool {
	return strings.HasPrefix(key, prefixHistory) || strings.HasPrefix(key, prefixStep) || strings.HasPrefix(key, prefixEffect)
}

// Needed returns the keys of the records that the job needs to go on, and the bytes of the effects that it does not.
func (r Records) Needed() (keys []string, effectBytes int) {
	due := r.dueVisits()
	// Some records stand for others: a ring's newest for its count, and an effect for all in the subgraph of one task.
	type standIn struct {
		key string
		n   int64
	}
	standIns := map[string]standIn{}
	forUndos := r.forUndos()
	for key, raw := range r {
		if key != KeyUndoes && forUndos(key) && !due[VisitOf(Lineage(pathIn(key))[0])] {
			effectBytes += len(key) + len(raw)
			continue
		} else if !ofPast(key) {
			keys = append(keys, key)
			continue
		}
		group, n := key[:len(prefixHistory)], gjson.GetBytes(raw, "n").Int()
		if strings.HasPrefix(key, prefixHistory+"p") {
			group += "p"
		} else if group == prefixEffect {
			var needed bool
			if group, needed = effectNeeded(raw, due); needed {
				keys = append(keys, key)
				continue
			}
			effectBytes += len(key) + len(raw)
		}
		if best, ok := standIns[group]; group != "" && (!ok || n > best.n) {
			standIns[group] = standIn{key, n}
		}
	}
	for _, s := range standIns {
		if keys = append(keys, s.key); strings.HasPrefix(s.key, prefixEffect) {
			effectBytes -= len(s.key) + len(r[s.key])
		}
	}
	return keys, effectBytes
}

// dueVisits has the paths of the visits that are due in any frame.
func (r Records) dueVisits() map[string]bool {
	due := map[string]bool{}
	for _, key := range r.keys(prefixCursor) {
		f := Frame{Path: key[len(prefixCursor):]}
		f.Cursor, _ = r.Cursor(f.Path) // the run reports any damage
		for _, d := range f.Cursor.Due {
			due[f.TaskPath(d)] = true
		}
	}
	return due
}

// effectNeeded also returns the unfinished task, if there is one, that must know that it has made such an effect.
func effectNeeded(raw []byte, due map[string]bool) (task string, needed bool) {
	state := EffectState(gjson.GetBytes(raw, "state").Str)
	if state != EffectDone && state != EffectClear && !gjson.GetBytes(raw, "skipped").Bool() {
		return "", true
	}
	for _, path := range Lineage(gjson.GetBytes(raw, "path").Str) {
		if !due[VisitOf(path)] && state == EffectClear {
			return "", false
		} else if !due[VisitOf(path)] {
			return task, false
		}
		task = path
	}
	return "", true
}

// AddPast completes the records of a run that began with only those that it needed.
func (r Records) AddPast(stored Records) {
	for key, raw := range stored {
		if r[key] == nil && ofPast(key) {
			r[key] = raw
		}
	}
}
