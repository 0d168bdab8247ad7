package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// check refuses a command line that contradicts itself.
func (e *enqueue) check(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case given("file") && e.file == "", given("id-field") && e.idField == "":
		return errors.New("--file and --id-field cannot be empty")
	case given("file") && len(args) > 1:
		return errors.New("give the input as an argument or with --file, not both")
	case given("id") && given("id-field"):
		return errors.New("give --id or --id-field, not both")
	case given("delay") && given("at"):
		return errors.New("give --delay or --at, not both")
	case given("id"):
		// An empty one is most likely a shell variable that was not set.
		if err := wire.CheckID(e.id); err != nil {
			return fmt.Errorf("--id: %w", err)
		}
	}
	return cmp.Or(wire.CheckName("graph", args[0]), wire.CheckName("queue", e.queue), label.Check(e.labels))
}

// options are those that all the jobs share.
func (e *enqueue) options(now time.Time) ([]jobs.Option, error) {
	var start, deadline time.Time
	var err error
	if e.delay > 0 {
		start = now.Add(e.delay)
	} else if e.at != "" {
		if start, err = span.ParseTime(e.at); err != nil {
			return nil, fmt.Errorf("--at is %.60q; %w", e.at, err)
		}
	}
	if e.deadline != "" {
		if deadline, err = parseDeadline(e.deadline, now); err != nil {
			return nil, fmt.Errorf("--deadline is %.60q; %w", e.deadline, err)
		}
		if !deadline.After(now) || !deadline.After(start) {
			return nil, errors.New("--deadline ends before the job may start; a duration counts from now")
		}
	}
	options := []jobs.Option{jobs.Queue(e.queue), jobs.At(start), jobs.Deadline(deadline), jobs.Version(e.version), jobs.Priority(e.priority)}
	for key, value := range e.labels {
		options = append(options, jobs.Label(key, value))
	}
	return options, nil
}

func parseDeadline(text string, now time.Time) (time.Time, error) {
	if strings.ContainsAny(text[1:], "-:") {
		return span.ParseTime(text)
	}
	length, err := cli.ParseDuration(text)
	return now.Add(length), err
}

// entries returns the inputs, from the argument or the file.
func (e *enqueue) entries(cmd *cobra.Command, args []string) ([]entry, error) {
	if e.file != "" {
		return e.read(cmd)
	}
	if len(args) == 1 {
		if redirected(os.Stdin) {
			fmt.Fprintln(cmd.ErrOrStderr(), "The input is {}. Standard input is read only with --file -")
		}
		return []entry{{input: []byte("{}")}}, nil
	}
	input, err := jsonx.Object([]byte(args[1]))
	if _, missing := os.Stat(strings.TrimPrefix(args[1], "@")); err != nil && (missing == nil || args[1] == "-") {
		return nil, cli.Usagef("the input is not JSON; to read a file, use --file %s", term.Quote(strings.TrimPrefix(args[1], "@")))
	} else if err != nil {
		return nil, cli.Usagef(`the input is %w; write it like '{"item": "tea"}'`, err)
	}
	return []entry{{input: input}}, nil
}

func redirected(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && (info.Mode().IsRegular() || info.Mode()&fs.ModeNamedPipe != 0)
}

func (e *enqueue) source() string {
	if e.file == "-" {
		return "standard input"
	}
	return e.file
}

func (e *enqueue) read(cmd *cobra.Command) ([]entry, error) {
	from := cmd.InOrStdin()
	if e.file != "-" {
		file, err := os.Open(e.file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.file, errors.Unwrap(err)) // which has the path too
		}
		defer file.Close() //nolint:errcheck // only read
		if info, err := file.Stat(); err == nil && info.Size() > int64(e.fileBytes) {
			return nil, fmt.Errorf("%s: %w", e.file, fileTooLarge(fmt.Sprint(info.Size()), e.fileBytes))
		}
		from = file
	}
	entries, err := parseFile(&capped{from: from, limit: e.fileBytes}, func() (int, error) { return e.inputLimit(cmd.Context()) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was enqueued", e.source(), err)
	}
	return entries, nil
}

// requests gives each input its id and the shared options.
func (e *enqueue) requests(entries []entry, shared []jobs.Option, notes io.Writer) ([]jobs.Request, error) {
	if e.id != "" && len(entries) > 1 {
		return nil, cli.Usagef("--id names one job, and %s holds %d; use --id-field", e.source(), len(entries))
	}
	requests := make([]jobs.Request, len(entries))
	first, repeats := map[string]entry{}, 0
	for i, entry := range entries {
		id := e.id
		if e.idField != "" {
			var err error
			if id, err = entry.id(e.idField); err != nil {
				return nil, fmt.Errorf("%s%w; nothing was enqueued", e.place(entry), err)
			}
		}
		if requests[i] = (jobs.Request{Input: entry.input, Options: shared}); id == "" {
			continue
		}
		requests[i].Options = append([]jobs.Option{jobs.ID(id)}, shared...)
		if earlier, ok := first[id]; !ok {
			first[id] = entry
		} else if repeats++; repeats <= mostRepeatsNamed {
			fmt.Fprintln(notes, term.Visible(fmt.Sprintf("%sid %q is also on %s, and only that job runs", e.place(entry), id, earlier.place())))
		}
	}
	if repeats > mostRepeatsNamed {
		fmt.Fprintf(notes, "%d ids in all repeat an earlier one\n", repeats)
	}
	return requests, nil
}

const mostRepeatsNamed = 10

// place starts a message about an entry.
func (e *enqueue) place(entry entry) string {
	if e.file == "" {
		return ""
	}
	return e.source() + ": " + entry.place() + ": "
}
