package commands

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Signal returns `cairn signal`.
func Signal(where *servers.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "signal",
		Short:   "Send signals, and list those that nobody has read",
		Example: "  cairn signal send paid order-42 '{\"cents\": 900}'\n  cairn signal list",
	}
	cmd.AddCommand(signalSendCommand(where.NATS), signalListCommand(where))
	return cmd
}

func signalSendCommand(where *cli.NATS) *cobra.Command {
	var s jobs.Signal
	cmd := &cobra.Command{
		Use:   "send NAME KEY [JSON]",
		Short: "Send a signal to whichever job waits for it, now or later",
		Long: `Send a signal to whichever job waits for its name and key, now or later.
JSON is its data: null if left out, or - to read it from standard input.
It needs only NATS, and the signal is accepted once JetStream has it.`,
		Example: `  cairn signal send paid order-42 '{"cents": 900}' --id evt_81`,
		Args:    cobra.MatchAll(cli.Args("NAME", "KEY", "[JSON]"), func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "id") }),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			s.Name, s.Key = args[0], args[1]
			if s.Data, err = signalData(cmd, args[2:]); err != nil {
				return err
			} else if err := (wire.Signal{Name: s.Name, Key: s.Key, ID: cmp.Or(s.ID, "random")}).Check(); err != nil {
				return cli.Usagef("%w", err)
			}
			return sendSignal(cmd, where, s)
		},
	}
	cmd.Flags().StringVar(&s.ID, "id", "", "the `SIGNAL-ID`, under which it counts once however often it is sent (default random)")
	return cmd
}

func signalData(cmd *cobra.Command, args []string) (_ json.RawMessage, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	text := []byte(args[0])
	if args[0] == "-" {
		if text, err = readText(cmd, "-"); err != nil {
			return nil, err
		}
	}
	if text, err = jsonx.Compact(text); err != nil {
		return nil, cli.Usagef(`the signal's data is %w; text needs quotes, as in '"yes"'`, err)
	}
	return text, nil
}

func sendSignal(cmd *cobra.Command, where *cli.NATS, s jobs.Signal) error {
	conn, err := where.Connect("cairn")
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := jobs.NewClientWithDomain(conn, where.Namespace, where.Domain)
	if err != nil {
		return err
	}
	id, err := client.Signal(cmd.Context(), s)
	switch {
	case err != nil && id != "" && !errors.Is(err, jobs.ErrFull):
		return fmt.Errorf("%w; if it was stored after all, sending it again with --id %s is harmless", err, term.Quote(id))
	case err != nil:
		return err
	case cli.JSON(cmd):
		return cli.PrintJSON(cmd.OutOrStdout(), map[string]string{"name": s.Name, "key": s.Key, "id": id})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Signal %q for the key %q is accepted, with the id %q.\n", s.Name, s.Key, id)
	return err
}

func signalListCommand(where *servers.Flags) *cobra.Command {
	var name, key string
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the signals that nobody has read",
		Long: `List the signals that no job has read, the oldest first. If a job is still waiting
for a signal that was sent, compare the name and the key here with those in
"cairn job show".`,
		Example: "  cairn signal list\n  cairn signal list --key order-42 --json",
		Args:    cobra.MatchAll(cli.Args(), func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd, "name", "key") }),
		RunE: where.With(func(cmd *cobra.Command, s *servers.Servers, _ []string) error {
			return listSignals(cmd, s.Operator.UnreadSignals(cmd.Context(), name, key), limit)
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "only signals with this `name`")
	cmd.Flags().StringVar(&key, "key", "", "only signals with this `key`")
	cli.Positive(cmd.Flags(), &limit, "limit", 0, "at most this many (default: 50 on a terminal, and all elsewhere)")
	return cmd
}

func listSignals(cmd *cobra.Command, unread iter.Seq2[store.Unread, error], limit int) error {
	table := grid.NewTable(cmd.OutOrStdout(), grid.Column{Title: "NAME"}, grid.Column{Title: "KEY"}, grid.Column{Title: "ID", Cut: true},
		grid.Column{Title: "SENT"}, grid.Column{Title: "EXPIRES"}, grid.Column{Title: "DATA", Cut: true})
	now := time.Now()
	listed, more, err := printList(cmd, table, unread, limit, func(u store.Unread) []string {
		return []string{u.Name, u.Key, u.ID, term.Ago(u.SentAt, now), cmp.Or(term.Ago(u.ExpiresAt, now), "(still in NATS)"), record.Cut(string(u.Data), record.MessageBytes)}
	}, nil)
	if more {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are more. Raise --limit, or choose some with --name or --key.")
	} else if listed == 0 && err == nil && !cli.JSON(cmd) {
		fmt.Fprintln(cmd.ErrOrStderr(), "No signals are unread.")
	}
	return err
}
