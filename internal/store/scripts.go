package store

import (
	"embed"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/record"
)

//go:embed lua
var sources embed.FS

var (
	createScript     = script("create", "label", start, admit)
	beginScript      = script("begin", "", claim)
	scheduleScript   = script("schedule", "")
	linesScript      = script("lines", "")
	packScript       = script("pack", "")
	claimScript      = script("claim", "common label needed unpack", start, delay, admit, claim)
	commitScript     = script("commit", "moves fence batch unpack", commit)
	renewScript      = script("renew", "common moves fence", renew)
	releaseScript    = script("release", "common moves fence batch unpack", handBack, wait, pause, park, deadLetter)
	finishScript     = script("finish", "common moves fence expire", succeed, skip, undone, Close)
	amendScript      = script("amend", "common label batch unpack", Cancel, undo, Resume, Resolve, Replay, Discard, Close)
	overdueScript    = script("overdue", "common member")
	reindexScript    = script("reindex", "member expire")
	labelledScript   = script("labelled", "label")
	eraseScript      = script("erase", "expire")
	rolloutScript    = script("rollout", "common batch")
	sweepScript      = script("sweep", "common moves unpack", sweep)
	enteredScript    = script("entered", "")
	announceScript   = script("announce", "")
	stampScript      = script("stamp", "")
	fieldsScript     = script("fields", "batch")
	keptScript       = script("kept", "fence unpack")
	clearCrashScript = script("clearcrash", "unpack")
	swapEffectScript = script("swapeffect", "unpack")
	swapSharedScript = script("swapshared", "")
	ignoredScript    = script("ignored", "")
	loadScript       = script("load", "needed unpack")
	outputScript     = script("output", "")
	behindScript     = script("behind", "")
	tallyScript      = script("tally", "")
	mailScript       = script("mail", "")
	offerScript      = script("offer", "unpack")
	taskListScript   = script("tasklist", "")
	taskUnlistScript = script("taskunlist", "")
	turnsScript      = script("turns", "")
)

// script builds lua/NAME.lua. Before it come the moves that it makes, and the files that it includes.
func script(name, includes string, makes ...Move) *Script {
	var source string
	if len(makes) > 0 {
		source += movesInLua(makes)
	}
	for _, file := range append(strings.Fields(includes), name) {
		text, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(text)
	}
	constants := strings.NewReplacer(
		"NEWEST_FORMAT", strconv.Itoa(int(record.Newest)),
		"FOREVER", "'3000000000000'", // a century in milliseconds; PERSIST would need another permission
		"JOB_FIELDS", "'"+strings.Join(jobFields, "', '")+"'",
		"HEADING_BYTES", strconv.Itoa(32*headingBytes),
		"MOST_KINDS", strconv.Itoa(mostKinds), "MOST_NOTES", strconv.Itoa(mostNotes),
		"SUSPECT_LOSSES", strconv.Itoa(SuspectLosses), "MOST_LOSSES", strconv.Itoa(MostLosses),
		"LARGE_JOB", strconv.Itoa(largeJob),
		"UNDOES_FIELD", strconv.Quote(recordPrefix+record.KeyUndoes), "UNDOING_FIELD", strconv.Quote(recordPrefix+record.KeyUndoing),
		"CURSOR_FIELD", strconv.Quote(recordPrefix+record.KeyCursor),
		"ENDING_FIELD", strconv.Quote(recordPrefix+record.KeyEnding),
		"DAMAGED_FIELD", strconv.Quote(recordPrefix+record.KeyDamaged),
	)
	return NewScript(name, constants.Replace(source))
}

// Script is a Lua script in its two forms, which it can tell apart by the local `full`.
type Script struct{ usual, overdraft *redis.Script }

// NewScript returns a script, which must be safe to run twice, take all its keys from KEYS, and never return nil.
func NewScript(name, source string) *Script {
	// Over maxmemory, Redis refuses a script only if its first write can grow. This one cannot, and changes nothing.
	const overdraw = "local full = true\nredis.pcall('HDEL', KEYS[1], 'no such field')\n"
	title := "-- cairn:" + name + "\n"
	return &Script{redis.NewScript(title + "local full = false\n" + source), redis.NewScript(title + overdraw + source)}
}
