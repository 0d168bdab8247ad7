package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// completes returns the nodes whose visits the batch's history tells the end of.
func (b Batch) completes() (nodes []string) {
	for _, record := range b.Put {
		if event := gjson.GetBytes(record.Value, "event"); strings.HasPrefix(record.Key, prefixHistory) && event.Get("kind").Str == "node_completed" {
			nodes = append(nodes, event.Get("node").Str)
		}
	}
	return nodes
}

// Passes returns the nodes that the batch shows to have been visited. Its cursors count too, since a crash can lose an event.
func (b Batch) Passes() []string {
	nodes := b.completes()
	for _, record := range b.Put {
		path, isCursor := strings.CutPrefix(record.Key, prefixCursor)
		if !isCursor {
			continue
		}
		c, _ := Records{record.Key: record.Value}.Cursor(path) // the engine has just made it
		label := ""
		for _, task := range Lineage(path) {
			label += NodeOf(task) + "/"
		}
		for id, visits := range c.Visits {
			if visits > 1 || !slices.ContainsFunc(c.Due, func(d Due) bool { return d.ID == id }) {
				nodes = append(nodes, strings.TrimPrefix(label, "/")+id)
			}
		}
	}
	return nodes
}

// Describe says in a few words what storing the batch achieves, to name a crash point.
func (b Batch) Describe() string {
	for _, key := range b.Delete {
		if strings.HasPrefix(key, prefixCommand) {
			return "an answer or a replay"
		}
	}
	finished := ""
	for _, node := range b.completes() {
		finished = node
	}
	for _, record := range b.Put {
		field := func(name string) gjson.Result { return gjson.GetBytes(record.Value, name) }
		switch key := record.Key; {
		case key == KeyFailure:
			return "the job's failure"
		case strings.HasPrefix(key, prefixEffect):
			what := map[EffectState]string{EffectStarted: "start", EffectDone: "result", EffectClear: "refusal"}[EffectState(field("state").Str)]
			return fmt.Sprintf("the %s of effect %q in node %q", what, field("name").Str, field("node").Str)
		case strings.HasPrefix(key, prefixQuestion):
			return fmt.Sprintf("question %q", field("name").Str)
		case strings.HasPrefix(key, prefixSignal):
			return fmt.Sprintf("the wait of node %q for a signal", NodeOf(pathIn(key)))
		case key == KeyUndoing:
			return "the start of the undoing"
		case strings.HasPrefix(key, prefixUndo) && field("done").Bool():
			return fmt.Sprintf("the end of the undo of node %q", field("node").Str)
		case strings.HasPrefix(key, prefixUndo) && finished == "":
			return fmt.Sprintf("the undo of node %q", field("node").Str)
		case strings.HasPrefix(key, prefixAnswer):
			return "a default answer"
		case strings.HasPrefix(key, prefixTask) && field("done").Bool():
			return fmt.Sprintf("the result of node %q", NodeOf(key))
		case strings.HasPrefix(key, prefixTask):
			return fmt.Sprintf("a failure or wait of node %q", NodeOf(key))
		case strings.HasPrefix(key, prefixCursor) && finished != "":
			return fmt.Sprintf("the checkpoint after node %q", finished)
		}
	}
	return "a checkpoint"
}
