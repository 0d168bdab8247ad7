package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/wire"
)

func parseSignals(flags []string) ([]graph.Signal, error) {
	var signals []graph.Signal
	for i, text := range flags {
		name, data, _ := strings.Cut(text, "=")
		value, err := jsonx.Compact([]byte(cmp.Or(data, "null")))
		if err != nil || wire.CheckName("signal", name) != nil {
			return nil, cli.Usagef(`--signal %q is neither NAME nor NAME=JSON; text needs quotes, as in 'paid="yes"'`, text)
		}
		signals = append(signals, graph.Signal{Name: name, ID: "signal-" + strconv.Itoa(i+1), Data: value})
	}
	return signals, nil
}

// signal sends a job one signal that it waits for. If it has none, and the job asks nothing either, it lets the wait expire.
func (s *session) signal(ctx context.Context, stopped engine.Result) (again bool, _ error) {
	waits := sim.OpenWaits(stopped.Records)
	for i, signal := range s.signals {
		for _, w := range waits {
			if signal.Key, signal.SentAt = w.Key, s.now(); sim.Ends(signal, w) {
				s.mail.Send(signal)
				s.signals = slices.Delete(s.signals, i, i+1)
				return true, nil
			}
		}
	}
	switch {
	case stopped.Status != engine.Parked:
		return false, nil
	case !stopped.Until.IsZero() && (s.skipWaits || stopped.Until.Sub(s.now()) <= time.Minute):
		return true, s.WaitUntil(ctx, stopped.Until)
	}
	return false, fmt.Errorf("the job waits for the signal %s; send one with --signal %s", strings.Join(waits[0].Names, " or "), term.Quote(waits[0].Names[0]+"=JSON"))
}
