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
	createScript     = script("create", "common", start)
	claimScript      = script("claim", "common", start, delay, claim)
	commitScript     = script("commit", "moves fence batch", commit)
	renewScript      = script("renew", "common moves fence", renew)
	releaseScript    = script("release", "common moves fence batch", handBack, wait, pause, deadLetter)
	finishScript     = script("finish", "common moves fence", succeed, Close)
	amendScript      = script("amend", "common batch", Cancel, Resume, Resolve, Replay, Discard, Close)
	sweepScript      = script("sweep", "common moves", sweep)
	keptScript       = script("kept", "fence")
	clearCrashScript = script("clearcrash", "")
	swapEffectScript = script("swapeffect", "")
	swapSharedScript = script("swapshared", "")
	ignoredScript    = script("ignored", "")
	loadScript       = script("load", "")
)

// script builds lua/NAME.lua. Before it come a line that names it, the moves that it makes, and the files that it includes.
func script(name, includes string, makes ...Move) *redis.Script {
	source := "-- cairn:" + name + "\n"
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
		"DAMAGED_FIELD", strconv.Quote(recordPrefix+record.KeyDamaged),
	)
	return redis.NewScript(constants.Replace(source))
}
