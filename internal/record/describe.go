package record

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Describe says in a few words what storing the batch achieves, to name a crash point.
func (b Batch) Describe() string {
	for _, key := range b.Delete {
		if strings.HasPrefix(key, prefixCommand) {
			return "an answer or a replay"
		}
	}
	finished := ""
	for _, record := range b.Put {
		if event := gjson.GetBytes(record.Value, "event"); strings.HasPrefix(record.Key, prefixHistory) && event.Get("kind").Str == "node_completed" {
			finished = event.Get("node").Str
		}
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
