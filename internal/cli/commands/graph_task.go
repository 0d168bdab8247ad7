package commands

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/wire"
)

func parseTasks(flags []string) (*sim.Takers, error) {
	takers := &sim.Takers{ByName: map[string]sim.Taker{}, Missing: func(name string) string {
		return "a run in memory has no takers; give its result with --task " + term.Quote(name+"=JSON")
	}}
	for _, text := range flags {
		name, data, _ := strings.Cut(text, "=")
		result, err := jsonx.Compact([]byte(data))
		if err != nil || wire.CheckName("task", name) != nil {
			return nil, cli.Usagef(`--task %q is not NAME=JSON; text needs quotes, as in 'extract="done"'`, text)
		}
		takers.ByName[name] = func(context.Context, json.RawMessage, string) (json.RawMessage, error) { return result, nil }
	}
	return takers, nil
}
