package engine

import (
	"cmp"
	"iter"
	"math/bits"
	"strings"
	"testing"

	"github.com/cairn/cairn/internal/test/testenv"
)

// facts is every fact that the table asks about.
func (t table[F, A]) facts() (all F) {
	for _, r := range t {
		all |= r.when | r.unless
	}
	return all
}

// subsets yields every combination of facts, whether or not it can come about.
func subsets[F ~uint32](all F) iter.Seq[F] {
	return func(yield func(F) bool) {
		for set := all; yield(set) && set != 0; {
			set = (set - 1) & all
		}
	}
}

func TestEveryTableEndsInACatchAllAndHasNoIdleRow(t *testing.T) {
	wantSound(t, "afterTry", afterTry)
	wantSound(t, "afterAttempt", afterAttempt)
	for on, rows := range effectTable {
		wantSound(t, eventWords[on], rows)
	}
}

func wantSound[F ~uint32, A comparable](t *testing.T, name string, rows table[F, A]) {
	last := len(rows) - 1
	if rows[last].when|rows[last].unless != 0 {
		t.Errorf("%s: the last row has a condition", name)
	}
	for i := range last {
		without, matters := append(rows[:i:i], rows[i+1:]...), false
		for facts := range subsets(rows.facts()) {
			matters = matters || without.find(facts) != rows.find(facts)
		}
		if !matters {
			t.Errorf("%s: row %d changes no decision", name, i+1)
		}
	}
}

// always checks a promise against every combination of the table's facts and of also.
func always[F ~uint32, A any](t *testing.T, rows table[F, A], also F, promise string, holds func(has func(F) bool, then A) bool) {
	t.Helper()
	for facts := range subsets(rows.facts() | also) {
		if then := rows.find(facts); !holds(func(f F) bool { return facts&f != 0 }, then) {
			t.Errorf("%s, but the facts %b give %v", promise, facts, then)
			return
		}
	}
}

func TestPromisesAboutTasks(t *testing.T) {
	type has = func(taskFacts) bool
	always(t, afterTry, 0, "only a node's own failure spends an attempt", func(has has, a taskAction) bool {
		return a != spendAttempt || !has(tryWaits|tryStopped) && (!has(tryErred) || !has(stepCutOff|damaged))
	})
	always(t, afterTry, inDoubt|callMayLand|misfit, "a task is not done while a call is open", func(has has, a taskAction) bool {
		return a != finishTask || has(trySettled) || !has(tryErred|inDoubt|callMayLand|misfit) // unwind.go holds a call that settling leaves open
	})
	always(t, afterAttempt, inDoubt, "a doubt is never recovered, tolerated or handled", func(has has, a taskAction) bool {
		return !has(inDoubt) || a != recoverTask && a != tolerate && a != handOver
	})
	always(t, afterAttempt, budgetSpent|lastTry, "retries are bounded", func(has has, a taskAction) bool {
		return a != retryLater || has(retryable) && !has(budgetSpent|lastTry)
	})
}

func TestPromisesAboutEffects(t *testing.T) {
	type has = func(effectFacts) bool
	always(t, effectTable[reached], recordedDone|withheld, "a recorded result is used, and one that is being undone is waited for", func(has has, m move) bool {
		return (has(recordedDone) && !has(withheld)) == (m.action == useRecord) && (!has(withheld) || m == move{keep, waitForOwner})
	})
	always(t, effectTable[reached], recordedOpen|keyHolds, "an open call is repeated only under a key that holds", func(has has, m move) bool {
		return m.action != checkLease || !has(recordedOpen) || has(keyHolds)
	})
	always(t, effectTable[reached], mayLand, "the provider is not asked while the call may still land", func(has has, m move) bool {
		return m.action != askProvider || has(canAsk) && !has(mayLand)
	})
	always(t, effectTable[reached], settling|recordedOpen, "settling makes no new call", func(has has, m move) bool {
		return m.action != checkLease || !has(settling) || has(recordedOpen) && !has(uncalled)
	})
	always(t, effectTable[answered], settling, "nor does it make one that is known not to have happened", func(has has, m move) bool {
		return m.action != checkLease || !has(settling)
	})
	always(t, effectTable[answered], erred|happened, "a call follows only the answer that nothing happened", func(has has, m move) bool {
		return m.action != checkLease || !has(erred|happened)
	})
	for on, rows := range effectTable {
		always(t, rows, 0, "every call waits for its intent", func(_ has, m move) bool {
			return m.action != send && m.action != offer || effectEvent(on) == intentStored
		})
	}
	always(t, effectTable[intentStored], erred|tryOver|keyLapsed, "no call leaves without the lease, after its try or under a lapsed key", func(has has, m move) bool {
		return m.action != send && m.action != offer || !has(erred|tryOver|keyLapsed)
	})
	always(t, effectTable[reached], offered, "a call that takers have is neither repeated, asked about nor put in doubt", func(has has, m move) bool {
		return !has(offered) || has(recordedDone|withheld) || m == move{keep, readOffer}
	})
	always(t, effectTable[callCutOff], keyed, "a call without a key is never cancelled", func(has has, m move) bool {
		return m.action != cancelCall || has(keyed)
	})
	always(t, effectTable[callReturned], refused, "only a refusal clears a call", func(has has, m move) bool {
		return m.write != storeClear && m.write != storeDecline || has(refused) && !has(ambiguous)
	})
}

var taskWords = map[taskFacts]string{
	tryWaits: "the try sleeps, asks or must wait", tryStopped: "the engine interrupted the try", tryErred: "the try failed",
	stepCutOff: "its step was cut off", damaged: "a record is damaged", callMayLand: "it left a reconcilable call open",
	trySettled: "it was to settle its calls before an undo, and another try could settle no more",
	inDoubt:    "an effect is in doubt", misfit: "its writes do not fit the state",
	effectDropped: "a new build of the node has not come to an effect that it had made",
	retryable:     "the policy allows a retry", budgetSpent: "the job has no retries left",
	recoverable: "the node turns the failure into writes", tolerable: "the fan-out tolerates the item",
	itemErred: "its error writes failed", handled: "a handler takes the failure",
}

var eventWords = [len(effectTable)]string{
	reached: "A node reaches the effect", answered: "The provider was asked", leaseChecked: "The lease was checked",
	keyTaken: "Another job took the business key", intentStored: "The intent was stored", callCutOff: "The call is cut off",
	offerSeen: "Its offer was read", callReturned: "The call returns", tryLeftCall: "The try ends with the call still out",
}

var effectWords = map[effectFacts]string{
	keyed: "the effect is keyed", reconcilable: "the effect is reconcilable", canAsk: "the provider can be asked",
	keySpent: "its key was declined before the last replay or edit, or for another job", earlierCall: "an earlier call may have happened",
	keyLapsed: "an earlier call's key has grown too old meanwhile", late: "storing took over a tenth of the call's time",
	renamed:       "a new build has come to a new effect before one that is on record",
	refusalStands: "it was refused, and the node went on to another effect that may have stood in for it",
	ambiguous:     "the refusal may be about a key that was used",
	recordedDone:  "a result is on record", recordedOpen: "an open call is on record",
	recordedToAsk: "its record says to reconcile", foreign: "another job made it", mayLand: "it may still land",
	keyHolds: "the provider still knows its key, and the request is as it was", draining: "the worker drains", givenUp: "the drain's time is up, or the lease is lost",
	tryOver: "the try is over", erred: "there is an error", refused: "the call was refused", declined: "the class is `invalid` or `quota`",
	withheld: "the business key's owner is undoing its call", skips: "it is at-most-once with `unknown: skip`", settling: "the try is to settle calls before an undo",
	uncalled: "the try is to settle calls, and this effect has none open",
	offered:  "takers have the call", offerLeft: "it was taken back, or its taker died and no other may have it", takersDied: "too many takers died", forTakers: "it is a task's",
	happened: "the call happened", deferred: "the call's failure is not yet counted",
}

// The facts that some row needs to be false.
var (
	taskDenials   = map[taskFacts]string{lastTry: "the node has not called this its last try"}
	effectDenials = map[effectFacts]string{
		keyed: "the effect is not keyed", canAsk: "the provider cannot be asked", recordedOpen: "no open call is on record",
		erred: "there is no error", earlierCall: "no earlier call may have happened",
	}
)

// condition puts a row's condition into words.
func (r row[F, A]) condition(t *testing.T, words, denials map[F]string) string {
	phrases := func(facts F, words map[F]string) (parts []string) {
		for ; facts != 0; facts &= facts - 1 {
			f := F(1) << bits.TrailingZeros32(uint32(facts))
			if parts = append(parts, words[f]); words[f] == "" {
				t.Errorf("the fact %b has no words", f)
			}
		}
		return parts
	}
	return cmp.Or(strings.Join(append(phrases(r.when, words), phrases(r.unless, denials)...), ", and "), "otherwise")
}

func TestTheManualShowsTheTables(t *testing.T) {
	for head, rows := range map[string]table[taskFacts, taskAction]{"After a try": afterTry, "After a spent attempt": afterAttempt} {
		shown := [][]string{{head, "then"}}
		for _, r := range rows {
			shown = append(shown, []string{r.condition(t, taskWords, taskDenials), string(r.then)})
		}
		testenv.WantTable(t, "architecture.md", shown)
	}

	shown := [][]string{{"When", "if", "store", "then"}}
	for on, rows := range effectTable {
		when := "**" + eventWords[on] + "**"
		for _, r := range rows {
			condition, write := r.condition(t, effectWords, effectDenials), string(r.then.write)
			if len(rows) == 1 {
				condition = "always"
			}
			if r.then.write == keep {
				write = ""
			}
			shown, when = append(shown, []string{when, condition, write, string(r.then.action)}), ""
		}
	}
	testenv.WantTable(t, "architecture.md", shown)
}
