package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/telemetry/otlp"
	"github.com/cairn/cairn/jobs"
)

func (e *enqueue) run(cmd *cobra.Command, args []string) error {
	if err := e.check(cmd, args); err != nil {
		return cli.Usagef("%w", err)
	}
	shared, err := e.options(time.Now())
	if err != nil {
		return cli.Usagef("%w", err)
	}
	entries, err := interruptible(cmd.Context(), func() ([]entry, error) { return e.entries(cmd, args) })
	if err != nil {
		return err
	}
	requests, err := e.requests(entries, shared, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer otlp.Start("cairn-enqueue", cli.TextLogger(cmd))()
	conn, err := e.nats.Connect("enqueue")
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := jobs.NewClientWithDomain(conn, e.nats.Namespace, e.nats.Domain)
	if err != nil {
		return err
	}
	ids, err := client.EnqueueAll(cmd.Context(), args[0], requests)
	if err != nil {
		return errors.Join(e.explain(err, entries, ids), printIDs(cmd, ids))
	}
	if e.wait {
		return e.await(cmd, client, args[0], ids, entries)
	}
	return printIDs(cmd, ids)
}

// interruptible lets a signal end a read from a terminal or a pipe, which no context can.
func interruptible(ctx context.Context, read func() ([]entry, error)) ([]entry, error) {
	var entries []entry
	done := make(chan error, 1)
	go func() {
		var err error
		entries, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return entries, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// explain says where an enqueue failed, and what became of the other jobs.
func (e *enqueue) explain(err error, entries []entry, ids []string) error {
	if failed, ok := errors.AsType[*jobs.RequestError](err); ok {
		err = fmt.Errorf("%s%w", e.place(entries[failed.Index]), failed.Err)
	}
	if ids == nil {
		return fmt.Errorf("%w; nothing was enqueued", err)
	}
	if len(ids) == 1 {
		return err
	}
	stored := 0
	for _, id := range ids {
		if id != "" {
			stored++
		}
	}
	advice := "with no --id-field, running this again would repeat those"
	if e.idField != "" || stored == 0 {
		advice = "run this again for the rest"
	}
	return fmt.Errorf("%w; %d of %d jobs are known to be stored; %s", err, stored, len(ids), advice)
}

// printIDs leaves out the jobs that were not stored.
func printIDs(cmd *cobra.Command, ids []string) error {
	out, asJSON := bufio.NewWriter(cmd.OutOrStdout()), cli.JSON(cmd)
	for _, id := range ids {
		switch {
		case id == "":
		case asJSON:
			_ = cli.PrintJSON(out, map[string]string{"id": id}) // Flush reports it
		default:
			fmt.Fprintln(out, term.Visible(id))
		}
	}
	return out.Flush()
}

// patience is how long a wait goes on before it explains itself.
const patience = 3 * time.Second

// await prints the records in the order of the jobs.
func (e *enqueue) await(cmd *cobra.Command, client *jobs.Client, graph string, ids []string, entries []entry) error {
	ctx, cancel := e.timeout.Bound(cmd.Context())
	defer cancel()
	var failed []error
	for i, id := range ids {
		hint := time.AfterFunc(patience, func() { e.hint(ctx, cmd, client, id) })
		record, err := client.Wait(ctx, id)
		hint.Stop()
		if err != nil {
			return cli.WaitError(ctx, id, err)
		}
		if err := printRecord(cmd, record, i); err != nil {
			return err
		}
		if record.Graph != graph && record.Graph != "" {
			failed = append(failed, fmt.Errorf("id %q belongs to a job of graph %q, so this one does not run", id, record.Graph))
			continue
		}
		if record.HasOtherInput(entries[i].input) {
			fmt.Fprintln(cmd.ErrOrStderr(), term.Visible(fmt.Sprintf(
				"%sThis input was ignored: id %q belongs to a job with another input, and the record is that job's.", e.place(entries[i]), id)))
		}
		if record.Status != jobs.Succeeded {
			failed = append(failed, &jobs.StatusError{Record: record})
		}
	}
	switch {
	case len(failed) == 0:
		return nil
	case len(ids) == 1:
		return failed[0]
	}
	return fmt.Errorf("%d of %d jobs did not succeed; the first: %w", len(failed), len(ids), failed[0])
}

func (e *enqueue) hint(ctx context.Context, cmd *cobra.Command, client *jobs.Client, id string) {
	switch record, err := client.Get(ctx, id); {
	case errors.Is(err, jobs.ErrUnavailable) || errors.Is(err, jobs.ErrUnknown):
		fmt.Fprintf(cmd.ErrOrStderr(), "Job %q is stored, but no worker of queue %q has reported on it yet. Still waiting.\n", id, e.queue)
	case record.Status == jobs.Waiting:
		fmt.Fprintf(cmd.ErrOrStderr(), "Job %q waits for a retry, its time, its turn or a worker that has its graph; `cairn job show` says which. Still waiting.\n", id)
	}
}

// printRecord prints JSON unless a person is reading.
func printRecord(cmd *cobra.Command, record jobs.Record, position int) error {
	out := cmd.OutOrStdout()
	if cli.JSON(cmd) || !term.Is(out) {
		return cli.PrintJSON(out, record)
	}
	if position > 0 {
		fmt.Fprintln(out)
	}
	return show.Record(out, record, show.Screen{}, cmd.Flag("namespace").Value.String(), time.Now())
}
