package commands

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/deadletter"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// DLQ returns `cairn dlq`.
func DLQ(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "The dead-letter queue: see why jobs died, and replay, resolve or discard them",
		Long: `The dead-letter queue: see why jobs died, and replay, resolve or discard them.

SELECT is job ids, or --all, or any of --graph, --queue, --node, --class, --group,
--label and --since. It covers the dead letters that exist when the command begins.`,
		Example: `  cairn dlq groups                              what failed, and why?
  cairn dlq show order-42                       one job in full
  cairn dlq replay --group 3fa2b1c9 --dry-run   what would a replay do?
  cairn dlq replay --group 3fa2b1c9             five jobs, and more as they pass
  cairn dlq rollouts                            how are the replays doing?`,
	}
	cmd.AddCommand(dlqGroupsCommand(where), dlqListCommand(where), dlqShowCommand(where), dlqExportCommand(where),
		dlqReplayCommand(where), dlqResolveCommand(where), dlqDiscardCommand(where))
	for _, command := range cmd.Commands() {
		command.ValidArgsFunction = where.Completion(deadIDs)
	}
	cmd.AddCommand(dlqRolloutsCommand(where), dlqStopCommand(where))
	return cmd
}

func deadIDs(ctx context.Context, c *operator.Client, typed string) []string {
	return idsOf(ctx, c, typed, jobs.Dead)
}

// dlqSession is one run of a subcommand.
type dlqSession struct {
	*cobra.Command
	dlq       *deadletter.Client
	operator  *operator.Client
	selection deadletter.Selection
}

// withDLQ is withSession for a command that covers dead letters, and so must say if some are left out.
func withDLQ(where *servers.Flags, selection *deadletter.Selection, run func(*dlqSession) error) func(*cobra.Command, []string) error {
	return withSession(where, selection, func(s *dlqSession) error {
		err := run(s)
		if err == nil {
			s.sayUnlisted()
		}
		return err
	})
}

// withSession returns a RunE that opens a session on a selection and the ids given.
func withSession(where *servers.Flags, selection *deadletter.Selection, run func(*dlqSession) error) func(*cobra.Command, []string) error {
	return where.With(func(cmd *cobra.Command, s *servers.Servers, ids []string) error {
		client, err := deadletter.NewClientWithDomain(s.NATS, s.Redis, where.NATS.Namespace, where.NATS.Domain)
		if err != nil {
			return err
		}
		selection.IDs = ids
		session := &dlqSession{Command: cmd, dlq: client, operator: s.Operator, selection: *selection}
		if err = run(session); errors.Is(err, jobs.ErrInvalid) {
			return cli.Usagef("%w", err)
		}
		return err
	})
}

// suggest writes a command to paste. The servers' addresses are left out, since they can hold passwords.
func (s *dlqSession) suggest(verb string, selection deadletter.Selection, flags ...string) string {
	words := []string{"cairn", "dlq", verb}
	dashed := false
	for _, id := range selection.IDs {
		dashed = dashed || strings.HasPrefix(id, "-")
	}
	if !dashed {
		words = append(words, selection.IDs...)
	}
	words = append(append(words, selectionFlags(selection)...), flags...)
	if ns := string(s.operator.Namespace); ns != wire.DefaultNamespace {
		words = append(words, "--namespace", ns)
	}
	if dashed {
		words = append(append(words, "--"), selection.IDs...)
	}
	for i, word := range words {
		words[i] = term.Quote(word)
	}
	return strings.Join(words, " ")
}

func only(id string) deadletter.Selection { return deadletter.Selection{IDs: []string{id}} }

// reason is the raw error on one line, without the node and the attempts, which the views give apart.
func reason(e deadletter.Entry) string {
	if e.Failure == nil {
		return ""
	}
	text, _, _ := strings.Cut(cmp.Or(e.Failure.Detail, e.Failure.Message), "\n")
	if head, rest, found := strings.Cut(text, ": "); found && e.Failure.Node != "" && strings.HasPrefix(head, `node "`) {
		return rest
	}
	return text
}

func ago(t time.Time) string { return term.Ago(t, time.Now()) }
