package deadletter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// Preview is what a replay would do.
type Preview struct {
	Selected int `json:"selected"`
	// Replayable, Already and Refused add up to Selected, as a [Summary]'s counts would.
	Replayable int       `json:"replayable"`
	Already    int       `json:"already"`
	Refused    int       `json:"refused"`
	Refusals   []Refusal `json:"refusals,omitempty"`

	// Nodes are those that the replayable jobs run first.
	Nodes []NodeCount `json:"nodes"`
	// Effects are those that happened or may have, in refused jobs too. A replay skips those that
	// are done, and calls those that are uncertain again under the same key.
	Effects []EffectCount `json:"effects"`
	// Undos are the undos that the jobs have not run, which [Client.DiscardAndUndo] would run. WithUndos counts the jobs that have any.
	// Undoing counts those that are being undone already, so that a replay goes on with that.
	Undos     []UndoCount `json:"undos,omitempty"`
	WithUndos int         `json:"with_undos,omitempty"`
	Undoing   int         `json:"undoing,omitempty"`
	// FreshRepeats counts the effects that have or may have happened, and that a fresh
	// replay would call again under new keys. It cannot count those of a missing checkpoint.
	FreshRepeats       int `json:"fresh_repeats"`
	CheckpointsMissing int `json:"checkpoints_missing"`

	// Merged counts the jobs that got a part of this merge from an earlier replay. That part is not merged again.
	Merged int `json:"merged,omitempty"`
	// Uncertain counts the jobs with a call that may have happened. Calls has the first few such calls.
	Uncertain int    `json:"uncertain"`
	Calls     []Call `json:"calls,omitempty"`
	// Groups has the three largest that the jobs are in, and MoreGroups counts the others.
	Groups     []Group `json:"groups"`
	MoreGroups int     `json:"more_groups,omitempty"`
	// Through, in a [Selection], keeps a replay to the entries that this preview covers.
	Through uint64 `json:"through"`
}

// Call is an effect of a job.
type Call struct {
	ID string `json:"id"`
	jobs.Effect
}

// NodeCount is a node, and how many jobs go on from it. Node is empty for the
// start of a graph that no worker has described.
type NodeCount struct {
	Graph string `json:"graph"`
	Node  string `json:"node"`
	Count int    `json:"count"`
}

// EffectCount is an effect, and how often it is on record with a status. The items of a fan-out count together.
type EffectCount struct {
	Graph  string            `json:"graph"`
	Node   string            `json:"node"`
	Name   string            `json:"name"`
	Status jobs.EffectStatus `json:"status"`
	Count  int               `json:"count"`
}

// UndoCount is an undo, and how often it is in a state. The items of a fan-out count together.
type UndoCount struct {
	Graph string `json:"graph"`
	progress.Undo
	Count int `json:"count"`
}

// forecast is one job's part in a preview.
type forecast struct {
	letter         letter
	verdict        error // nil, errAlready or a refusal
	missing, fresh bool
	merged         bool
	open           []jobs.Effect
	version        int
	due            []string // empty for the graph's start
	effects        []record.Effect
	undos          []progress.Undo
}

// Preview says what [Client.Replay] would do, and changes nothing. Only a worker
// can tell whether an edit fits the graph; a canary finds that out.
func (c *Client) Preview(ctx context.Context, s Selection, o ReplayOptions) (Preview, error) {
	o, err := o.checked()
	if err == nil {
		s, err = c.pin(ctx, s)
	}
	if err != nil {
		return Preview{}, err
	}
	t := tally{
		Preview: Preview{Through: s.Through},
		nodes:   map[NodeCount]int{}, effects: map[EffectCount]int{}, starts: map[graphVersion]int{}, groups: grouping{},
	}
	for f, err := range ordered(c.letters(ctx, s), func(l letter) (forecast, error) { return c.forecast(ctx, s, l, o) }) {
		if err != nil {
			return Preview{}, err
		}
		t.add(f)
	}
	for g, count := range t.starts {
		shape, err := c.handover.Store.Shape(ctx, g.name, max(g.version, 1))
		if err != nil {
			return Preview{}, err
		}
		for _, node := range cmp.Or(shape, &graph.Shape{Start: []string{""}}).Start {
			t.nodes[NodeCount{Graph: g.name, Node: node}] += count
		}
	}
	const shownGroups = 3
	t.MoreGroups = max(len(t.groups)-shownGroups, 0)
	t.Groups, err = c.largest(ctx, t.groups, shownGroups)
	return t.sorted(), err
}

func (c *Client) forecast(ctx context.Context, s Selection, l letter, o ReplayOptions) (forecast, error) {
	f := forecast{letter: l, verdict: l.absent, fresh: o.Fresh}
	if l.absent != nil {
		return f, nil
	}
	j, at, err := c.awaitDeath(ctx, l)
	if err == nil && at == stale {
		f.verdict = errAlready
		return f, nil
	}
	if err == nil {
		f.missing = at != current
		if !f.missing {
			position, _ := j.Records.Inspect(j.Input) // what is readable
			if f.version, f.effects = j.Version, position.Effects; !o.Fresh {
				f.due = position.Due
			}
			if o.Fresh && l.Undoing { // it is refused, and repeats nothing
				f.effects = nil
			}
			f.undos = j.Records.UndosToRun()
			f.merged = len(j.Records.Merged().Take(o.command())) > 0
			if slices.ContainsFunc(f.effects, record.Effect.Unresolved) {
				f.open = slices.DeleteFunc(j.Describe().Effects, func(e jobs.Effect) bool { return e.State != jobs.StateUncertain })
			}
		}
		err = c.checkReplay(ctx, s, l, j, at, o.command())
	}
	if refused(err) {
		f.verdict, err = err, nil
	}
	return f, err
}

type graphVersion struct {
	name    string
	version int
}

// tally is a preview in the making. Its maps' keys have no Count.
type tally struct {
	Preview
	nodes   map[NodeCount]int
	effects map[EffectCount]int
	starts  map[graphVersion]int
	groups  grouping
}

func (t *tally) add(f forecast) {
	graph := f.letter.Graph
	if t.Selected++; f.missing {
		t.CheckpointsMissing++
	}
	if f.letter.absent == nil {
		t.groups.add(f.letter)
	}
	t.addUndos(f)
	if f.merged {
		t.Merged++
	}
	if len(f.open) > 0 || f.missing && (f.letter.Failure.Uncertain || f.letter.Failure.Class == failure.InDoubt) {
		t.Uncertain++
	}
	for _, e := range f.open[:min(len(f.open), keptDeaths-len(t.Calls))] {
		t.Calls = append(t.Calls, Call{f.letter.ID, e})
	}
	repeats, inDoubt := 0, false
	for _, e := range f.effects {
		status := store.EffectStatus(e)
		if status == jobs.EffectRefused {
			continue
		} else if status == jobs.EffectUncertain && !f.fresh && e.KeyExpired(time.Now()) {
			status = jobs.EffectInDoubt
		}
		t.effects[EffectCount{Graph: graph, Node: record.AnyItem(e.Node), Name: e.Name, Status: status}]++
		if inDoubt = inDoubt || e.InDoubt(); e.Shared == "" {
			repeats++
		}
	}
	if !inDoubt && !f.letter.Undoing { // no fresh replay passes a doubt
		t.FreshRepeats += repeats
	}
	switch {
	case refused(f.verdict):
		t.Refused++
		t.Refusals = withRefusal(t.Refusals, f.letter.ID, f.verdict)
	case f.verdict != nil:
		t.Already++
	case len(f.due) == 0 && !f.letter.Undoing:
		t.Replayable++
		t.starts[graphVersion{graph, f.version}]++
	default:
		t.Replayable++
		for _, node := range slices.Compact(slices.Sorted(slices.Values(f.due))) {
			t.nodes[NodeCount{Graph: graph, Node: node}]++
		}
	}
}

// addUndos keeps them in the order in which the first job would run them.
func (t *tally) addUndos(f forecast) {
	if f.letter.Undoing {
		t.Undoing++
	}
	t.WithUndos += min(len(f.undos), 1)
	for _, u := range f.undos {
		u.Node, u.Undo = record.AnyItem(u.Node), record.AnyItem(u.Undo)
		i := slices.IndexFunc(t.Undos, func(c UndoCount) bool { return c.Graph == f.letter.Graph && c.Undo == u })
		if i < 0 {
			i, t.Undos = len(t.Undos), append(t.Undos, UndoCount{Graph: f.letter.Graph, Undo: u})
		}
		t.Undos[i].Count++
	}
}

func (t *tally) sorted() Preview {
	p := t.Preview
	p.Nodes, p.Effects = []NodeCount{}, []EffectCount{}
	for n, count := range t.nodes {
		n.Count = count
		p.Nodes = append(p.Nodes, n)
	}
	for e, count := range t.effects {
		e.Count = count
		p.Effects = append(p.Effects, e)
	}
	slices.SortFunc(p.Nodes, func(a, b NodeCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Graph, b.Graph), cmp.Compare(a.Node, b.Node))
	})
	slices.SortFunc(p.Effects, func(a, b EffectCount) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Graph, b.Graph), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	return p
}
