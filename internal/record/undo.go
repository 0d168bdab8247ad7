package record

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/progress"
)

// Undo is kept for each task whose work an undo takes back. It is stored before the task's code runs.
type Undo struct {
	Path string `json:"-"`
	N    int    `json:"n"`    // the tasks' order, by their first tries
	Node string `json:"node"` // the task, as events have it
	// By is the node that undoes it. It is empty for a task in a subgraph whose caller's undo stands for it.
	By string `json:"by,omitempty"`

	// These three are what the task was given, beside the state.
	Item  json.RawMessage  `json:"item,omitempty"`
	Index int              `json:"index"`
	Error *failure.Summary `json:"error,omitempty"`

	// Settled says that its last try was seen to end, with no call open. Finished says that one has succeeded.
	Settled  bool `json:"settled,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Result is left out where the task's only effect has the same. Secret says that no export shows it.
	Result json.RawMessage `json:"result,omitempty"`
	Secret bool            `json:"secret,omitempty"`
	// Writes has the fields that it set. Its undo sees them as it left them, whatever a later visit has written there.
	Writes []graph.Write `json:"writes,omitempty"`

	// Form is that of the undo's node when it last began; see graph.Node.Form.
	Form string `json:"form,omitempty"`
	Done bool   `json:"done,omitempty"`
}

// Record returns the undo as it is stored.
func (u Undo) Record() Record { return Record{prefixUndo + u.Path, jsonx.Must(u)} }

// Label is the names of the nodes above the task's graph, each followed by a slash.
func (u Undo) Label() string { return u.Node[:strings.LastIndexByte(u.Node, '/')+1] }

// UndoName is the undo's task, as events have it.
func (u Undo) UndoName() string {
	if u.Index < 0 {
		return u.Label() + u.By
	}
	return u.Label() + u.By + "[" + strconv.Itoa(u.Index) + "]"
}

// Undo returns the record of the task at path. Its N is 0 if there is none.
func (r Records) Undo(path string) (u Undo, err error) {
	found, err := r.read(prefixUndo+path, &u)
	if u.Path = path; found && err == nil && (u.N < 1 || u.Node == "") {
		err = damaged("record %q is incomplete", prefixUndo+path)
	}
	return u, err
}

// HasUndo reports whether the task at path has such a record.
func (r Records) HasUndo(path string) bool { return r[prefixUndo+path] != nil }

type undoCount struct {
	Count int `json:"count"`
}

// UndoCount is the highest N so far.
func (r Records) UndoCount() (int, error) {
	var c undoCount
	_, err := r.read(KeyUndoes, &c)
	return c.Count, err
}

// CountUndos returns the record that must be stored with each new Undo.
func CountUndos(count int) Record { return Record{KeyUndoes, jsonx.Must(undoCount{count})} }

// Snapshot returns the record of the state that a task was given. A task that ends with a call open needs it, to repeat that as it was.
func Snapshot(path string, state *graph.State) Record {
	return Record{prefixSnapshot + VisitOf(path), state.JSON()}
}

// Snapshot returns that state, or nil.
func (r Records) Snapshot(path string) []byte { return r[prefixSnapshot+VisitOf(path)] }

// forUndos returns what tells the records that outlive their steps for an undo's sake: its own, and those of the subgraphs that it lies in.
func (r Records) forUndos() func(key string) bool {
	if r[KeyUndoes] == nil {
		return func(string) bool { return false }
	}
	frames := map[string]bool{}
	for _, key := range r.keys(prefixUndo) {
		for _, frame := range FramesAbove(pathIn(key)) {
			frames[frame] = true
		}
	}
	return func(key string) bool {
		switch key[:min(len(key), len(prefixUndo))] {
		case prefixUndo, prefixSnapshot:
			return true
		case prefixCursor, prefixBase, prefixLog:
			return frames[pathIn(key)]
		}
		return key == KeyUndoes
	}
}

// SharedStore has the records of business keys; see engine.Store.
type SharedStore interface {
	SwapShared(ctx context.Context, id string, old, next []byte, keep time.Duration) ([]byte, error)
}

// ChangeShared changes the records of the business keys under which effects happened, except those that have moved on.
func ChangeShared(ctx context.Context, store SharedStore, happened []Effect, change func(Effect) Effect) error {
	for _, own := range happened {
		if own.Shared == "" {
			continue
		}
		stored, err := store.SwapShared(ctx, own.Shared, nil, nil, 0)
		if e, damage := ParseShared(stored); err == nil && damage == nil && e.State == EffectDone && e.Rekeyed == own.Rekeyed {
			e = change(e)
			if next := e.SharedValue(); !bytes.Equal(next, stored) {
				_, err = store.SwapShared(ctx, own.Shared, stored, next, e.Retention())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// KeysKnownUntil is when providers have forgotten the keys of the work that was undone, or zero. It leaves out those that are known for ever.
func (r Records) KeysKnownUntil() (until time.Time) {
	all, _ := r.Undos() // what is readable
	for _, w := range all {
		for _, e := range w.Happened {
			if end := e.First.Add(e.Lifetime); e.Lifetime != graph.Forever && end.After(until) {
				until = end
			}
		}
	}
	return until
}

// Work is an Undo with the effects that it answers for: its task's, and those in its subgraph that have no nearer undo.
type Work struct {
	Undo
	Happened, Open []Effect
	called         bool
	// These two are about the undo's own calls.
	undoActed, undoOpen bool
}

// Due reports whether the undo has yet to run. A task that made calls of which none happened has nothing to take back.
func (w Work) Due() bool {
	return w.By != "" && !w.Done && (len(w.Happened) > 0 || w.Finished && !w.called)
}

// Standing returns the effects that have happened and have yet to be undone.
func Standing(all []Work) (effects []Effect) {
	for _, w := range all {
		if w.Due() {
			effects = append(effects, w.Happened...)
		}
	}
	return effects
}

// Undone is what the undo's node is told.
func (w Work) Undone() *graph.Undone {
	undone := &graph.Undone{Node: w.Node, Result: w.Result, Item: w.Item, Index: w.Index}
	for _, e := range w.Happened {
		undone.Effects = append(undone.Effects, graph.Happened{Node: e.Node, Name: e.Name, Key: e.Key(), Result: e.Result})
		undone.Partial = undone.Partial || e.Path != w.Path && !w.Finished
	}
	// An operator may have given a result after the task had gone on without one.
	if len(w.Happened) == 1 && w.Happened[0].Path == w.Path && (w.Result == nil || w.Happened[0].ByOperator) {
		undone.Result = w.Happened[0].Result
	}
	return undone
}

// Undos returns the job's, the latest first. It reads on past damage.
func (r Records) Undos() (all []Work, damage error) {
	if r[KeyUndoes] == nil {
		return nil, nil
	}
	for _, key := range r.keys(prefixUndo) {
		if u, err := r.Undo(pathIn(key)); err != nil {
			damage = err
		} else {
			all = append(all, Work{Undo: u})
		}
	}
	slices.SortFunc(all, func(a, b Work) int { return cmp.Compare(b.N, a.N) })
	byPath := make(map[string]*Work, len(all))
	for i := range all {
		if all[i].By != "" {
			byPath[all[i].Path] = &all[i]
		}
	}
	effects, err := r.Effects()
	for _, e := range effects {
		var w *Work
		for _, path := range Lineage(e.Path) {
			w = cmp.Or(byPath[path], w)
		}
		if undone, _, inUndo := strings.Cut(e.Path, "<"); inUndo {
			if w = byPath[undone]; w != nil {
				w.undoActed, w.undoOpen = w.undoActed || e.State != EffectClear, w.undoOpen || e.State == EffectStarted
			}
			continue
		} else if w == nil {
			continue
		}
		if w.called = true; e.State == EffectStarted {
			w.Open = append(w.Open, e)
		} else if e.State == EffectDone && !e.Borrowed {
			w.Happened = append(w.Happened, e)
		}
	}
	return all, cmp.Or(damage, err)
}

// ShownUndos returns the undos as operators see them. ended says that none will run any more.
func (r Records) ShownUndos(ended bool) (shown []progress.Undo) {
	all, _ := r.Undos() // what is readable
	for _, w := range all {
		u := progress.Undo{Node: w.Node, Undo: w.Label() + w.By, State: progress.UndoPending}
		switch {
		case w.Done && w.undoOpen, !w.Done && w.undoActed && ended:
			u.State = progress.UndoUncertain
		case w.Done:
			u.State = progress.UndoDone
		case len(w.Open) == 0 && !w.Due():
			continue
		case ended:
			u.State = progress.UndoLeft
		case len(w.Open) > 0:
			u.State = progress.UndoUnsettled
		}
		shown = append(shown, u)
	}
	return shown
}

// UndosToRun returns those of ShownUndos that have yet to run.
func (r Records) UndosToRun() []progress.Undo {
	return slices.DeleteFunc(r.ShownUndos(false), func(u progress.Undo) bool { return u.State.Ran() })
}

// nextUndo names the node that a job which is being undone runs next, if there is one.
func (r Records) nextUndo() []string {
	left := r.UndosToRun()
	if i := slices.IndexFunc(left, func(u progress.Undo) bool { return u.State == progress.UndoUnsettled }); i >= 0 {
		return []string{AnyItem(left[i].Node)}
	} else if len(left) > 0 {
		return []string{left[0].Undo}
	}
	return nil
}

// awaitsUndo is Unfinished for a job that is being undone.
func (r Records) awaitsUndo(path string) bool {
	undone, _, inUndo := strings.Cut(path, "<")
	u, _ := r.Undo(undone) // the run reports any damage
	return u.N > 0 && !u.Done && (inUndo || !u.Settled)
}

// Undoing is kept from when a job turns back. It never runs forward again.
type Undoing struct {
	// Ends is what began it: events.Cancelled, events.Discarded or events.Undoing.
	Ends events.Kind `json:"ends"`
	// Cause is the job's failure then, if it had one.
	Cause *Failure `json:"cause,omitempty"`
	// Edited has the fields that an operator has changed since, which undos see as they are now.
	Edited []string `json:"edited,omitempty"`
}

// Record returns the undoing as it is stored.
func (u Undoing) Record() Record { return Record{KeyUndoing, jsonx.Must(u)} }

// Undoing returns the job's. It is zero until a worker has begun it.
func (r Records) Undoing() (u Undoing, err error) {
	found, err := r.read(KeyUndoing, &u)
	if found && err == nil && u.Ends == "" {
		err = damaged("record %q is incomplete", KeyUndoing)
	}
	return u, err
}

// Ends returns what has turned the job back, as in Undoing, even if no worker has seen that yet. It is empty if nothing has.
func (r Records) Ends() events.Kind {
	if r[KeyUndoing] == nil && r[KeyEnding] == nil {
		return ""
	}
	u, _ := r.Undoing() // the run reports any damage
	return cmp.Or(u.Ends, r.Ending().Kind, events.Cancelled)
}

// UndoRound is the round of the tasks of a job that is being undone. No earlier attempt counts in it.
func UndoRound(replays int) string { return "undo" + strconv.Itoa(replays) }
