package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/store/deps"
	"github.com/cairn/cairn/internal/test/testenv"
)

func TestHoldListAndRelease(t *testing.T) {
	env := testenv.New(t)
	for _, step := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 0, "No dependency is in use or held"},
		{[]string{"hold", "no good"}, 2, "dependency"},
		{[]string{"hold", "hooks", "--per", "ac\x1b[2Jme", "--by", "night shift"}, 0, "check its spelling"},
		{[]string{"list"}, 0, "by night shift"},
		{[]string{"--json"}, 0, `"state":"held"`},
		{[]string{"release", "hoks"}, 1, `no such dependency is in use or held: "hoks"`},
		{[]string{"hold", "hooks", "--per", ""}, 2, "--per is empty"},
		{[]string{"release", "hooks", "--per", ""}, 2, "--per is empty"},
		{[]string{"hold", "hooks"}, 0, "held"},
		{[]string{"release", "hooks", "--per", "ac\x1b[2Jme"}, 1, "held as a whole"},
		{[]string{"release", "hooks"}, 0, "is still held for"},
		{[]string{"release", "hooks", "--per", "ac\x1b[2Jme"}, 0, "Released hooks, and woke 0 jobs"},
		{nil, 0, "No dependency is in use or held"},
	} {
		var output strings.Builder
		root := &cobra.Command{Use: "cairn"}
		cli.AddJSON(root)
		root.AddCommand(Deps(servers.AddFlags(root.PersistentFlags())))
		root.SetOut(&output)
		root.SetErr(&output)
		status := cli.Run(t.Context(), root, append([]string{"--nats", env.NATS.URL(), "--redis", env.Redis.URL(), "deps"}, step.args...))
		if got := output.String(); status != step.status || !strings.Contains(got, step.want) || strings.Contains(got, "\x1b") {
			t.Fatalf("deps %q: exit %d and %q; want %d and %q, with no escape", step.args, status, got, step.status, step.want)
		}
	}
}

func TestAnOpenBreakerSaysWhyAndForHowLong(t *testing.T) {
	now := time.Now()
	got := dependencyNote(deps.Status{State: deps.Open, Failures: 5, Class: failure.Auth, Until: now.Add(20 * time.Second)}, now)
	if want := "5 failures in a row (auth); next probe in 20s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
