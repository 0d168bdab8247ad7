package record

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/progress"
)

// Activity is what a job's status says about its tasks.
type Activity int

// The activities.
const (
	Active  Activity = iota // a worker has the job, so a task whose wait is over is running
	Parked                  // it waits or is paused, so no task has run since its wait was stored
	Ready                   // it waits for a worker
	Halted                  // it is dead
	Aborted                 // it was cancelled or discarded
)

// Passed returns the nodes that a frame has visited, by id, as if every visit had ended.
func (c *Cursor) Passed() []progress.Node {
	nodes := make([]progress.Node, 0, len(c.Visits))
	for _, id := range slices.Sorted(maps.Keys(c.Visits)) {
		end := c.Ends[id]
		n := progress.Node{Name: id, State: progress.Done, Visits: c.Visits[id], Items: end.Items}
		if end.Handled {
			n.State = progress.Failed
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// Progress returns the nodes that the job has reached, by id, and its tasks that wait. It reads what it can.
func (r Records) Progress(a Activity, now time.Time) ([]progress.Node, []progress.Wait) {
	s := survey{records: r, activity: a, now: now, tasks: map[string][]string{}, asks: map[string]bool{}, listens: map[string]SignalWait{}, offers: map[string]Effect{}}
	budget, _ := r.Budget()
	commands, _ := r.Commands()
	for _, c := range commands {
		if c.Replay && a != Aborted { // no worker has applied it yet
			if budget.Replays++; c.Fresh {
				return nil, nil
			}
		}
	}
	s.index()
	if a != Aborted && r.Ends() != "" {
		s.undos(UndoRound(budget.Replays))
		s.activity = Aborted
	}
	root := Frame{}
	root.Cursor, _ = r.Cursor("")
	nodes := root.Cursor.Passed()
	for _, d := range root.Cursor.Due {
		if i := slices.IndexFunc(nodes, func(n progress.Node) bool { return n.Name == d.ID }); i >= 0 {
			s.describe(&nodes[i], &root, d, s.visit(&root, d, "", strconv.Itoa(budget.Replays)))
		}
	}
	return nodes, s.waits
}

// survey is one reading of a job's records for Progress.
type survey struct {
	records  Records
	activity Activity
	now      time.Time
	tasks    map[string][]string   // the paths that have a record, a frame or a question, by their visit's
	asks     map[string]bool       // the paths with an open question
	listens  map[string]SignalWait // the open waits, by their tasks' paths
	offers   map[string]Effect     // the effects that are with takers, by the same
	waits    []progress.Wait
}

func (s *survey) index() {
	paths := map[string]bool{}
	for key := range s.records {
		switch {
		case IsQuestion(key):
			s.asks[AskedBy(key)], paths[AskedBy(key)] = true, true
		case strings.HasPrefix(key, prefixTask+"/"), strings.HasPrefix(key, prefixCursor+"/"):
			paths[key[len(prefixTask):]] = true
		}
	}
	for _, w := range s.records.SignalWaits() {
		if w.Open() {
			s.listens[w.Task()], paths[w.Task()] = w, true
		}
	}
	for _, e := range s.records.Offered() {
		s.offers[e.Path], paths[e.Path] = e, true
	}
	for path := range paths {
		s.tasks[VisitOf(path)] = append(s.tasks[VisitOf(path)], path)
	}
}

// undos finds the waits of a job that undoes its work.
func (s *survey) undos(round string) {
	undos, _ := s.records.Undos() // the run reports any damage
	for _, u := range undos {
		if len(u.Open) > 0 && s.records[KeyUndoing] != nil {
			s.task(new(tally), u.Path, u.Node, round)
		} else if u.Due() {
			s.task(new(tally), UndoPath(u.Path), u.UndoName(), round)
		}
	}
}

// tally is what the tasks of one visit are doing.
type tally struct {
	items                 progress.Items
	failed, handled       bool
	free, waiting, asking bool // some task can run now, waits, or asks
}

func (t *tally) unfinished() bool { return t.failed || t.free || t.waiting || t.asking }

func (t *tally) add(other tally) {
	t.failed, t.free = t.failed || other.failed, t.free || other.free
	t.waiting, t.asking = t.waiting || other.waiting, t.asking || other.asking
}

// visit reads the tasks of a node that is due. label has the names of the nodes above its frame.
func (s *survey) visit(f *Frame, d Due, label, round string) (t tally) {
	path, name := f.TaskPath(d), label+d.Node()
	if f.Cursor.Routing {
		if router := RouterPath(path); s.records[prefixTask+router] != nil {
			s.task(&t, router, name, round)
		}
		return t
	}
	items, _ := s.records.Items(path)
	indexes := map[int]string{}
	if items.List != nil {
		t.items.Total = items.Len()
		for index := range items.Len() {
			indexes[index] = ItemPath(path, items.Number(index))
		}
	} else { // release 1 did not store the list
		for _, task := range s.tasks[path] {
			if index, err := strconv.Atoi(strings.TrimPrefix(task, path+".")); err == nil {
				indexes[index], t.free = task, s.activity == Active
			}
		}
	}
	if items.List == nil && len(indexes) == 0 {
		s.task(&t, path, name, round)
		t.items = progress.Items{}
	}
	for _, index := range slices.Sorted(maps.Keys(indexes)) {
		s.task(&t, indexes[index], name+"["+strconv.Itoa(index)+"]", round)
	}
	t.waiting = t.waiting || items.List == nil && len(indexes) > 0 && !t.unfinished()
	return t
}

func (s *survey) task(t *tally, path, name, round string) {
	stored, _, _ := s.records.Task(path, round)
	switch wait, waits := s.wait(stored); {
	case stored.Tolerated:
		t.items.Failed++
	case stored.Handled():
		t.items.Failed, t.handled = t.items.Failed+1, true
	case stored.Done:
		t.items.Done++
	case stored.Failed != nil:
		t.items.Failed, t.failed = t.items.Failed+1, true
	case s.asks[path] && s.activity < Halted:
		t.asking = true
	case s.listens[path].ID != "" && s.activity < Halted:
		w := s.listens[path]
		t.waiting, s.waits = true, append(s.waits, progress.Wait{Node: name, Reason: progress.Signal, Until: w.Expires, Signals: w.Names, Key: w.Key})
	case s.offers[path].Offer != nil && s.activity < Halted:
		e := s.offers[path]
		t.waiting, s.waits = true, append(s.waits, progress.Wait{Node: name, Reason: progress.Task, Task: e.Offer.Name, Key: e.Key()})
	case waits:
		wait.Node, t.waiting = name, true
		s.waits = append(s.waits, wait)
	case s.records.HasFrame(path):
		s.child(t, path, name+"/", round+"."+strconv.Itoa(stored.Attempts))
	default:
		t.free = true
	}
}

// child adds what a subgraph is doing to the tally of the task that calls it.
func (s *survey) child(t *tally, path, label, round string) {
	f := Frame{Path: path}
	f.Cursor, _ = s.records.Cursor(path)
	var all tally
	before := len(s.waits)
	for _, d := range f.Cursor.Due {
		all.add(s.visit(&f, d, label, round))
	}
	if all.failed || !all.unfinished() { // the frame is over, and its caller goes on
		all, s.waits = tally{free: true}, s.waits[:before]
	}
	t.add(all)
}

// wait returns what a task that has not finished waits for.
func (s *survey) wait(t Task) (w progress.Wait, waits bool) {
	switch {
	case s.activity >= Halted, s.records.Released(t.Wait):
		return w, false
	case t.Wait != nil:
		w = t.Wait.Wait
	case !t.NotBefore.IsZero() && !t.NotBefore.Before(t.Wake): // as release 1 stored it
		if w = (progress.Wait{Reason: progress.Retry, Until: t.NotBefore, Attempt: t.Attempts}); t.Deferred != nil {
			w = progress.Wait{Reason: progress.OpenCall, Until: t.NotBefore}
		}
	default:
		w = progress.Wait{Reason: progress.Sleep, Until: t.Wake}
	}
	// The time of a short wait is not kept up to date, and a job that is parked has not come back to it.
	return w, w.Until.After(s.now) || s.activity == Parked && t.Wait != nil
}

// describe gives a node of the job's own frame the state of the visit that is due.
func (s *survey) describe(n *progress.Node, root *Frame, d Due, t tally) {
	blamed := s.blamed(root, d, t)
	if !root.Cursor.Routing {
		if n.State, n.Items = progress.Done, t.items; t.handled {
			n.State = progress.Failed
		}
		if blamed || t.unfinished() {
			n.Visits--
		}
	}
	switch {
	case blamed, t.failed:
		n.State = progress.Failed
	case !t.unfinished():
	case s.activity == Aborted:
		n.State = progress.Stopped
	case t.free && s.activity == Active:
		n.State = progress.Running
	case t.asking:
		n.State = progress.Paused
	case t.waiting && s.activity != Halted:
		n.State = progress.Waiting
	default:
		n.State = progress.Next
	}
}

// blamed reports whether the job has died of the visit.
func (s *survey) blamed(root *Frame, d Due, t tally) bool {
	f, _ := s.records.Failure()
	if undoing, _ := s.records.Undoing(); undoing.Ends != "" {
		f = undoing.Cause
	}
	switch {
	case f == nil, s.activity < Halted:
		return false
	case f.Path != "":
		return VisitOf(Lineage(f.Path)[0]) == root.TaskPath(d)
	case f.Class == failure.Crash: // nobody knows which of the nodes it was
		return t.unfinished()
	}
	return cmp.Or(f.Node, "/") == d.Node()
}
