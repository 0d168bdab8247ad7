package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

var activities = map[jobs.Status]record.Activity{
	jobs.Running: record.Active, jobs.Waiting: record.Parked, jobs.Paused: record.Parked, jobs.Queued: record.Ready,
	jobs.Dead: record.Halted, jobs.Cancelled: record.Aborted, jobs.Discarded: record.Aborted, jobs.Undone: record.Aborted,
	jobs.Skipped: record.Aborted,
}

// Inspect is Describe with how far the job has come, and its steps. Without the shape of its graph, which
// may be nil, only the nodes that it has reached are known, under their first names.
func (j *Job) Inspect(shape *graph.Shape, now time.Time) jobs.Record {
	names := renamesOf(shape)
	r := j.describe(names)
	var ahead []string
	if j.Final == nil {
		r.Nodes, r.Waits = j.progress(r.History, now)
		for i, w := range r.Waits {
			r.Waits[i].Node = names.of(w.Node)
			if w.Key != "" {
				r.Waits[i].Key = j.Mask().Text(w.Key)
			}
		}
		r.Steps, r.StepsCut = j.Records.Steps(j.Mask())
		cursor, _ := j.Records.Cursor("") // Describe reports any damage
		ahead = cursor.Ahead()
	}
	if shape == nil {
		return r
	}
	// A job's first position is stored with its first write, and until then it is at its graph's start.
	if len(r.Nodes) == 0 && r.Status != jobs.Succeeded && r.Status != jobs.Skipped && !r.HistoryCut {
		for _, name := range shape.Start {
			r.Nodes = append(r.Nodes, progress.Node{Name: name, State: startState(r, name)})
		}
		if ahead = shape.Start; r.Status != jobs.Cancelled && r.Undoing == "" && j.Final == nil && len(r.Due) == 0 {
			r.Due = shape.Start
		}
	}
	rest := progress.NotTaken
	if j.Final != nil && j.nodesLost {
		rest = progress.Unknown
	} else if activities[r.Status] == record.Aborted || r.Undoing != "" {
		ahead = nil
	}
	r.Nodes = place(shape, append(r.Nodes, undoNodes(r)...), ahead, rest)
	return r
}

// undoNodes returns those of the job's own graph that have undone something, or have something to undo.
func undoNodes(r jobs.Record) (nodes []progress.Node) {
	for _, u := range r.Undos {
		if strings.Contains(u.Undo, "/") || u.State == progress.UndoLeft {
			continue
		}
		i := slices.IndexFunc(nodes, func(n progress.Node) bool { return n.Name == u.Undo })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, progress.Node{Name: u.Undo, State: progress.Done})
		}
		switch n := &nodes[i]; {
		case u.State.Ran():
			n.Visits++
		case r.Undoing == "" || !slices.Equal(r.Due, []string{u.Undo}):
			n.State = progress.NotYet
		case r.Status == jobs.Dead && r.Failure != nil && strings.HasPrefix(record.AnyItem(r.Failure.Node)+"/", u.Undo+"/"):
			n.State = progress.Failed
		default:
			n.State = cmp.Or(map[jobs.Status]progress.State{jobs.Running: progress.Running, jobs.Waiting: progress.Waiting, jobs.Paused: progress.Paused}[r.Status], progress.Next)
		}
	}
	return nodes
}

// renames has today's name of each node that has had another.
type renames map[string]string

func renamesOf(shape *graph.Shape) (names renames) {
	if shape == nil {
		return nil
	}
	names = renames{}
	for _, n := range shape.Nodes {
		for _, was := range n.Was {
			names[was] = n.Name
		}
	}
	return names
}

// of takes a node, or a task such as price[3] or order/pay.
func (r renames) of(task string) string {
	end := strings.IndexAny(task+"/", "[/")
	return cmp.Or(r[task[:end]], task[:end]) + task[end:]
}

func (r renames) all(nodes []string) []string {
	for i, node := range nodes {
		nodes[i] = r.of(node)
	}
	return nodes
}

func startState(r jobs.Record, node string) progress.State {
	switch {
	case r.Failure != nil && r.Failure.Node == node:
		return progress.Failed
	case r.Status == jobs.Running:
		return progress.Running
	case activities[r.Status] == record.Aborted:
		return progress.Stopped
	}
	return progress.Next
}

// progress returns the nodes that an unfinished job has reached, and all that it waits for.
func (j *Job) progress(history []events.Event, now time.Time) ([]progress.Node, []progress.Wait) {
	nodes, waits := j.Records.Progress(activities[j.Status], now)
	if j.Format == 1 {
		for _, told := range nodesIn(history) { // release 1's cursor does not say which went to a handler
			if i := slices.IndexFunc(nodes, func(n progress.Node) bool { return n.Name == told.Name && n.State == progress.Done }); i >= 0 {
				nodes[i].State = told.State
			}
		}
	}
	if j.Status != jobs.Waiting && j.Status != jobs.Paused {
		return nodes, waits
	}
	for i, w := range waits {
		if w.Reason != progress.Signal && w.Reason != progress.Task && w.Until.Before(j.Due) && w.Until.Before(now) { // a short wait's time is not kept up to date
			waits[i].Until = j.Due
		}
	}
	whole := progress.Wait{Until: j.Due}
	for _, e := range history {
		if e.Kind == events.HandedBack {
			whole.Message = e.Message
		}
	}
	switch {
	case j.Status == jobs.Paused:
		return nodes, waits
	case !j.MissingSince.IsZero():
		whole.Reason = progress.MissingGraph
	case j.Records[record.KeyFailure] != nil:
		whole.Reason = progress.DeadLetter
	case j.Admission != nil && j.Sequence != 0 && !j.Due.After(now):
		whole = j.turn()
	case len(nodes) == 0 && !j.NotBefore.IsZero():
		whole.Reason = progress.Delay
	default:
		return nodes, waits
	}
	return nodes, append([]progress.Wait{whole}, waits...)
}

// turn is what an admitted job waits for, as far as its own fields tell. Store.Turn knows more.
func (j *Job) turn() progress.Wait {
	if j.Admission.Line == "" {
		return progress.Wait{Reason: progress.Slot}
	}
	return progress.Wait{Reason: progress.Line, Key: label.Show(j.Admission.Key)}
}

// nodesIn returns the nodes of the job's own graph whose visits a history has the ends of.
func nodesIn(history []events.Event) (nodes []progress.Node) {
	for _, e := range history {
		name, _, _ := strings.Cut(e.Node, "[")
		state := map[events.Kind]progress.State{events.NodeCompleted: progress.Done, events.NodeFailed: progress.Failed}[e.Kind]
		if e.Kind == events.FreshStart && !strings.Contains(e.Node, "/") {
			nodes = nil
		} else if state != "" && !strings.Contains(e.Node, "/") {
			nodes = append(slices.DeleteFunc(nodes, func(n progress.Node) bool { return n.Name == name }), progress.Node{Name: name, State: state})
		}
	}
	return nodes
}

// place returns each node of a graph with its state, and then those that the graph no longer has.
// A node that the job has not reached is still to come if one of those ahead leads to it, and otherwise has the state rest.
func place(shape *graph.Shape, reached []progress.Node, ahead []string, rest progress.State) []progress.Node {
	nodes, at := make([]progress.Node, len(shape.Nodes)), map[string]int{}
	for i, n := range shape.Nodes {
		nodes[i] = progress.Node{Name: n.Name, State: rest}
		for _, name := range append([]string{n.Name}, n.Was...) {
			at[name] = i
		}
	}
	leaving, queue := map[string][]string{}, slices.Clone(ahead)
	for _, e := range shape.Edges {
		leaving[e.From] = append(leaving[e.From], e.To)
	}
	if len(ahead) > 0 {
		queue = append(queue, leaving[""]...) // the graph's own handlers
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if i, known := at[queue[0]]; known && nodes[i].State != progress.NotYet {
			nodes[i].State, queue = progress.NotYet, append(queue, leaving[nodes[i].Name]...)
		}
	}
	for _, n := range reached {
		if i, known := at[n.Name]; known {
			n.Name = nodes[i].Name
			nodes[i] = n
		} else {
			n.Gone = true
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// appendNodes encodes a finished job's nodes. Most are done, after one visit, and then only their names are stored.
func appendNodes(list []byte, nodes []progress.Node) []byte {
	list = append(list, '[')
	for i, n := range nodes {
		if i > 0 {
			list = append(list, ',')
		}
		if n == (progress.Node{Name: n.Name, State: progress.Done, Visits: 1}) {
			list = jsonx.Begin(list).Text("name", n.Name).End()
		} else {
			list = append(list, jsonx.Must(n)...)
		}
	}
	return append(list, ']')
}

// restoreNodes completes what appendNodes left out. For a record of release 1, it goes by the history.
func (j *Job) restoreNodes() {
	r := j.Final
	if r.Nodes == nil {
		r.HistoryCut = r.HistoryCut || record.MayBeCut(r.History)
		r.Nodes, j.nodesLost = nodesIn(r.History), r.HistoryCut
	}
	for i, n := range r.Nodes {
		if n.State == "" {
			r.Nodes[i].State, r.Nodes[i].Visits = progress.Done, cmp.Or(n.Visits, 1)
		}
	}
}
