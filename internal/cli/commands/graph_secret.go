package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
)

// fillSecrets puts the values of --secret where an export has masked the job's own.
func fillSecrets(export record.Export, g *graph.Graph, flags []string) (record.Export, error) {
	values := map[string]json.RawMessage{}
	for _, text := range flags {
		name, data, _ := strings.Cut(text, "=")
		value, err := jsonx.Compact([]byte(data))
		if err != nil { // the text is not quoted, since it may be the real secret
			return export, cli.Usagef(`--secret takes NAME=JSON; text needs quotes, as in 'card="tok_test"'`)
		}
		values[name] = value
	}
	export, err := export.Filled(values, g)
	if missing, ok := errors.AsType[record.GapsError](err); ok {
		return export, fmt.Errorf("%w. Give each a stand-in value, as in --secret %s", err, term.Quote(missing[0]+"=JSON"))
	}
	return export, err
}
