package show

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
	"github.com/cairn/cairn/progress"
)

// commandFor returns what writes a command about a job, to be pasted.
func commandFor(id, namespace string) func(verb, flags string) string {
	return func(verb, flags string) string {
		if namespace != "" && namespace != wire.DefaultNamespace {
			flags = join(" ", flags, "--namespace "+namespace)
		}
		if strings.HasPrefix(id, "-") { // it must come last, after "--"
			return join(" ", "cairn", verb, flags, "--", term.Quote(id))
		}
		return join(" ", "cairn", verb, term.Quote(id), flags)
	}
}

// Command is one about a job, with no flags of its own.
func Command(verb, id, namespace string) string { return commandFor(id, namespace)(verb, "") }

func nextCommands(r jobs.Record, namespace string) (lines []string) {
	command := commandFor(r.ID, namespace)
	for _, q := range r.Questions {
		lines = append(lines, command("job resume", "--question "+term.Quote(q.Name)+" --answer JSON"))
	}
	if i := slices.IndexFunc(r.Waits, func(w progress.Wait) bool { return w.Reason == progress.Signal }); i >= 0 &&
		r.Status != jobs.Queued && !strings.Contains(r.Waits[i].Key, redact.Hidden) { // a queued job may have its signal already
		lines = append(lines, commandFor(r.Waits[i].Key, namespace)("signal send "+r.Waits[i].Signals[0], "")+"  # if its sender never will")
	}
	if i := slices.IndexFunc(r.Waits, func(w progress.Wait) bool { return w.Blocked }); i >= 0 {
		lines = append(lines, Command("job show", r.Waits[i].Behind, namespace)+"  # which blocks its line")
	}
	if r.Status != jobs.Dead {
		return lines
	}
	// The failure's class will not do: it stays in_doubt after the effect is resolved.
	doubts := slices.DeleteFunc(slices.Clone(r.Effects), func(e jobs.Effect) bool { return e.Status != jobs.EffectInDoubt })
	for _, e := range doubts {
		if e.Mode == string(graph.Reconcile) {
			continue
		}
		var which string
		if len(doubts) > 1 {
			which = "--effect " + e.Key
		}
		return []string{
			fmt.Sprintf("Ask the provider about the call that node %s made at %s. Record its answer, and then replay the job.", term.Visible(e.Node), e.At.UTC().Format(time.RFC3339)),
			command("dlq resolve", join(" ", which, "--happened --result JSON")), command("dlq resolve", join(" ", which, "--did-not-happen")),
		}
	}
	if r.Undoing == "" && len(r.Undos) > 0 {
		return []string{command("dlq replay", "--dry-run"), command("dlq discard", "--undo") + "  # to give it up"}
	}
	return []string{command("dlq replay", "--dry-run")}
}
