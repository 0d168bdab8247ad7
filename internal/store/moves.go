package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cairn/cairn/jobs"
)

// Move names a change of a job's status. Every script that sets a status looks it up in the table below.
type Move string

// The moves of a worker.
const (
	start      Move = "start"
	delay      Move = "delay"
	admit      Move = "admit"
	skip       Move = "skip"
	claim      Move = "claim"
	renew      Move = "renew"
	commit     Move = "commit"
	handBack   Move = "handBack"
	wait       Move = "wait"
	pause      Move = "pause"
	park       Move = "park"
	undone     Move = "undone"
	deadLetter Move = "deadLetter"
	succeed    Move = "succeed"
	sweep      Move = "sweep"
)

// The moves of an operator.
const (
	Cancel Move = "cancel"
	// undo stands in for Cancel where the job has work to undo.
	undo    Move = "undo"
	Resume  Move = "resume"
	Resolve Move = "resolve"
	Replay  Move = "replay"
	Discard Move = "discard"
	// Close replaces a cancelled or discarded job with its final record. A worker makes this move too.
	Close Move = "close"
)

// Two words of the table are no status.
const (
	absent    jobs.Status = "absent"    // Redis does not hold the job
	unchanged jobs.Status = "unchanged" // the move keeps the status
)

type statuses = []jobs.Status

var (
	// The sweep marks a job queued once its lease has run out. Until another worker claims it, that lease is still good.
	leased = statuses{jobs.Running, jobs.Queued}
	live   = statuses{jobs.Queued, jobs.Running, jobs.Waiting, jobs.Paused}
	ending = statuses{jobs.Cancelled, jobs.Discarded}
	// stored are all that an unfinished job can have.
	stored = slices.Concat(live, statuses{jobs.Dead}, ending)
)

// moves is the table. A move from a status that none of its rows lists is refused.
var moves = []struct {
	move Move
	from statuses
	to   jobs.Status
	when string
}{
	{start, statuses{absent}, jobs.Running, "a worker claims a new job"},
	{delay, statuses{absent}, jobs.Waiting, "a worker meets a new job before its time"},
	{admit, statuses{absent, jobs.Queued, jobs.Waiting}, jobs.Waiting, "a worker meets an unleased job whose graph has an order or a tenant"},
	{claim, live, jobs.Running, "a worker takes the lease of a job that is due"},
	{claim, ending, unchanged, "a worker takes the lease, to close the job"},
	{renew, leased, jobs.Running, "a heartbeat"},
	{renew, ending, unchanged, "a heartbeat, which tells the worker to stop the job"},
	{commit, leased, unchanged, "the engine stores a batch"},
	{handBack, leased, jobs.Queued, "a drain; or an answer came during the run"},
	{wait, leased, jobs.Waiting, "a wait over 500 ms; or the worker lacks the graph"},
	{pause, leased, jobs.Paused, "a question"},
	{park, leased, jobs.Waiting, "a wait for a signal or a taker"},
	{deadLetter, leased, jobs.Dead, "the failure is stored, and the dead letter if NATS has room"},
	{succeed, leased, jobs.Succeeded, "the final record replaces the job"},
	{skip, leased, jobs.Skipped, "its line has passed it over"},
	{undone, leased, jobs.Undone, "its undos have run; it ends cancelled or discarded instead, if that began them"},
	{sweep, live, jobs.Queued, "the job is overdue, and no lease is being renewed"},
	{sweep, ending, unchanged, "nobody has closed the job yet"},
	{Cancel, slices.Concat(statuses{absent}, live), jobs.Cancelled, "an operator or a producer cancels"},
	{undo, slices.Concat(live, statuses{jobs.Dead}), jobs.Queued, "a cancel of a job with work to undo; a leased job moves when its worker lets go"},
	{Resume, live, jobs.Queued, "an answer, an edit, a signal or an offer's end; a leased job moves when its worker lets go"},
	{Resolve, statuses{jobs.Dead}, unchanged, "an operator gives an effect's outcome"},
	{Replay, statuses{absent, jobs.Dead}, jobs.Queued, "an operator replays, or discards with its undos"},
	{Discard, statuses{absent, jobs.Dead}, jobs.Discarded, "an operator discards"},
	{Close, ending, unchanged, "the final record replaces the job"},
}

// releases are the moves that give a lease up, by where they leave the job.
var releases = map[jobs.Status]Move{jobs.Queued: handBack, jobs.Waiting: wait, jobs.Paused: pause, jobs.Dead: deadLetter}

// From returns the status to which the move takes a job, and whether the table allows it.
func (m Move) From(status jobs.Status) (to jobs.Status, allowed bool) {
	for _, row := range moves {
		if row.move != m || !slices.Contains(row.from, status) {
			continue
		}
		if row.to == unchanged {
			return status, true
		}
		return row.to, true
	}
	return "", false
}

// movesInLua declares the local `moves`, in which moves.claim.queued is 'running', and a refused move is false.
// Redis builds it on every run of a script, so a script gets only the moves that it makes.
func movesInLua(wanted []Move) string {
	var lua strings.Builder
	lua.WriteString("local moves = {\n")
	for _, m := range wanted {
		fmt.Fprintf(&lua, "  %s = {", m)
		for _, from := range slices.Concat(statuses{absent}, stored) {
			if to, allowed := m.From(from); allowed {
				fmt.Fprintf(&lua, "%s = '%s', ", from, to)
			} else if from != absent {
				fmt.Fprintf(&lua, "%s = false, ", from)
			}
		}
		lua.WriteString("},\n")
	}
	return lua.String() + "}\n"
}
