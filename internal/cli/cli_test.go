package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestExitStatuses(t *testing.T) {
	for _, c := range []struct {
		err    error
		status int
		said   string
	}{
		{nil, 0, ""},
		{errors.New("bad\x1b"), 1, "tool: bad\\x1b\n"},
		{ErrReported, 1, ""},
		{fmt.Errorf("x: %w", Usagef("y")), 2, "tool: x: y (see `tool --help`)\n"},
	} {
		var said strings.Builder
		cmd := &cobra.Command{Use: "tool", RunE: func(*cobra.Command, []string) error { return c.err }}
		cmd.SetErr(&said)
		if status := Run(t.Context(), cmd, nil); status != c.status || said.String() != c.said {
			t.Errorf("%v gave exit status %d and %q", c.err, status, &said)
		}
	}
}

func TestAFlagComesBeforeItsVariables(t *testing.T) {
	url := func(args ...string) string {
		cmd := &cobra.Command{Use: "tool", RunE: func(*cobra.Command, []string) error { return nil }}
		cmd.SetErr(io.Discard)
		where := AddNATS(cmd.Flags())
		Run(t.Context(), cmd, args)
		return where.URL
	}
	t.Setenv("NATS_URL", "")
	t.Setenv("CAIRN_NATS", "")
	got := []string{url()}
	t.Setenv("NATS_URL", "customary")
	got = append(got, url())
	t.Setenv("CAIRN_NATS", "own")
	got = append(got, url(), url("argument", "--nats", "typed"))
	if want := "nats://127.0.0.1:4222 customary own typed"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestADurationPrintsAsItIsTyped(t *testing.T) {
	for _, text := range []string{"500ms", "25s", "15m", "10m", "1m30s", "24h", "1h30m", "1h0m5s", "10h10m"} {
		value, err := time.ParseDuration(text)
		if d := duration(value); err != nil || d.String() != strings.Replace(text, "h0m", "h", 1) {
			t.Errorf("%s prints as %s (%v)", text, &d, err)
		}
	}
}

func TestABadURLIsNeverRepeated(t *testing.T) {
	for _, text := range []string{"nats://u:hunter2/x@h", "nats://u:1#hunter2@h", "nats://u:hunter2%@h", "http://u:hunter2@h", "u:1?hunter2@h"} {
		if _, err := ParseURL("nats", text, "nats"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
