package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/sethvargo/go-retry"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/wire"
)

type setup struct {
	queues  []string
	options wire.StreamOptions
}

// resource is one line of the output.
type resource struct {
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Created  bool   `json:"created"`
	Replicas int    `json:"replicas"`
}

// Setup returns `cairn setup`.
func Setup(where *servers.Flags) *cobra.Command {
	var s setup
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Create the streams and the queues' consumers",
		Long: `Create the streams and the queues' consumers, where they are missing.

Workers that may do the same need no setup, except to choose replicas or a size, or
where an autoscaler looks for a consumer before any worker has run. It changes
nothing that exists, and needs only NATS.`,
		Example: "  cairn setup\n  cairn setup --queue default --queue refunds --replicas 3",
		Args:    cli.Args(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return s.run(cmd, where.NATS) },
	}
	cmd.Flags().StringSliceVar(&s.queues, "queue", []string{wire.DefaultQueue}, "a queue's `name`; repeatable")
	cmd.Flags().IntVar(&s.options.Replicas, "replicas", 0, "copies of each new stream, 1 to 5 (default 3 in a cluster, and otherwise 1)")
	cmd.Flags().Int64Var(&s.options.MaxBytes, "max-bytes", 0, "the most that each new stream holds (default no limit, unless the account requires one)")
	cmd.Flags().IntVar(&s.options.InputBytes, "max-input-bytes", wire.DefaultInputBytes, "the largest job input or signal that a new stream takes")
	return cmd
}

func (s setup) check() error {
	if s.options.Replicas < 0 || s.options.Replicas > 5 {
		return fmt.Errorf("--replicas is %d; use 1 to 5", s.options.Replicas)
	}
	if s.options.MaxBytes < 0 {
		return fmt.Errorf("--max-bytes is %d; it cannot be negative", s.options.MaxBytes)
	}
	if most := math.MaxInt32 - wire.HeaderRoom; s.options.InputBytes < 1 || s.options.InputBytes > most {
		return fmt.Errorf("--max-input-bytes is %d; use 1 to %d", s.options.InputBytes, most)
	}
	for _, queue := range s.queues {
		if err := wire.CheckName("queue", queue); err != nil {
			return err
		}
	}
	return nil
}

func (s setup) run(cmd *cobra.Command, where *cli.NATS) error {
	if err := s.check(); err != nil {
		return cli.Usagef("%w", err)
	}
	conn, err := where.Connect("cairn")
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := wire.JetStream(conn, where.Domain)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
	defer cancel()
	ns := wire.Namespace(cmp.Or(where.Namespace, wire.DefaultNamespace))
	resources, err := patiently(ctx, func(ctx context.Context) ([]resource, error) { return s.ensure(ctx, js, ns) })
	if err != nil {
		return err
	}
	signals, err := patiently(ctx, func(ctx context.Context) ([]resource, error) { return s.ensureSignals(ctx, js, ns) })
	if errors.Is(err, nats.ErrPermissionViolation) { // a deploy that runs setup goes on, as jobs do
		warn(cmd, "no signal can be sent until this user has the operator's permissions in docs/security.md: %v", err)
	} else if err != nil {
		return err
	}
	resources = slices.Insert(resources, len(resources)-len(s.queues), signals...)
	table := grid.NewTable(cmd.OutOrStdout(), grid.Column{}, grid.Column{}, grid.Column{}, grid.Column{})
	for _, r := range resources {
		if r.Kind == "stream" && s.options.Replicas != 0 && r.Replicas != s.options.Replicas {
			fmt.Fprintf(cmd.ErrOrStderr(), "Stream %s keeps its %s. To change that: nats stream edit %[1]s --replicas %[3]d\n",
				r.Name, term.Count(r.Replicas, "replica"), s.options.Replicas)
		}
		if !cli.JSON(cmd) {
			table.Row(r.Kind, r.Name, map[bool]string{true: "created", false: "exists"}[r.Created], term.Count(r.Replicas, "replica"))
		} else if err := cli.PrintJSON(cmd.OutOrStdout(), r); err != nil {
			return err
		}
	}
	return table.Flush()
}

// patiently tries again, since a cluster drops the requests that come while it elects a leader.
func patiently(ctx context.Context, ensure func(context.Context) ([]resource, error)) ([]resource, error) {
	return retry.DoValue(ctx, retry.WithMaxRetries(4, retry.NewConstant(time.Second)), func(ctx context.Context) ([]resource, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		resources, err := ensure(ctx)
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, nats.ErrPermissionViolation) {
			err = retry.RetryableError(err)
		}
		return resources, err
	})
}

func (s setup) ensureSignals(ctx context.Context, js jetstream.JetStream, ns wire.Namespace) ([]resource, error) {
	_, missing := js.Stream(ctx, ns.SignalsStream()) // any other failure comes again below
	if err := ns.EnsureSignals(ctx, js, s.options); err != nil {
		return nil, err
	} else if _, err := ns.EnsureSignalConsumer(ctx, js); err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, ns.SignalsStream())
	if err != nil {
		return nil, wire.StreamError(ns.SignalsStream(), err)
	}
	return []resource{{Kind: "stream", Name: ns.SignalsStream(), Created: missing != nil, Replicas: stream.CachedInfo().Config.Replicas}}, nil
}

func (s setup) ensure(ctx context.Context, js jetstream.JetStream, ns wire.Namespace) ([]resource, error) {
	resources := []resource{{Kind: "stream", Name: ns.JobsStream()}, {Kind: "stream", Name: ns.DeadStream()}}
	for i, r := range resources {
		_, err := js.Stream(ctx, r.Name)
		resources[i].Created = err != nil // any other failure comes again below
	}
	if err := ns.EnsureStreams(ctx, js, s.options); err != nil {
		return nil, err
	}
	for i, r := range resources {
		stream, err := js.Stream(ctx, r.Name)
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", r.Name, err)
		}
		resources[i].Replicas = stream.CachedInfo().Config.Replicas
	}
	for _, queue := range s.queues {
		_, missing := js.Consumer(ctx, ns.JobsStream(), queue)
		if _, err := ns.EnsureConsumer(ctx, js, wire.Lane(queue), 0); err != nil { // workers add those of the priorities
			return nil, err
		}
		// A work queue's consumer always has its stream's replicas.
		resources = append(resources, resource{Kind: "consumer", Name: queue, Created: missing != nil, Replicas: resources[0].Replicas})
	}
	return resources, nil
}
