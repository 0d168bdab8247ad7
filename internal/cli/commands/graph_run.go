package commands

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/base/textfile"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/engine"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/sim"
	"github.com/cairn/cairn/internal/wire"
)

type runFlags struct {
	graphs, answers, signals, tasks []string
	allowed, secrets                []string
	graph, id, from                 string
	skipWaits                       bool
	scheduledAt                     string
}

func graphRunCommand(server *cli.NATS, o graphfile.Options) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run PATH [JSON]",
		Short: "Run a graph in memory, printing its events",
		Long: `Run one job in memory. Events go to standard error and the output to standard output.
JSON is the input: {} if left out, or - to read it from standard input.

The graph's calls are real, nothing is stored, no child job starts, and no taker
gets a task.

With --from, a dead job goes on from its checkpoint, with its real idempotency keys
and all its data but secret fields, and the dead letter does not learn what happened. So
the run stops before any call that is not to a loopback address: point the graph's env
at a test provider. A port that is forwarded to production also looks like loopback.
If the job may still read a secret, the run needs a stand-in for it, from --secret.`,
		Example: `  cairn graph run order.yaml '{"items": ["tea"]}'
  cairn graph run graphs/ --graph refund '{"order": "A1"}' --answer true --skip-waits
  cairn dlq export order-42 > dead.json && BANK=http://127.0.0.1:8090 cairn graph run graphs/ --from dead.json`,
		Args: cli.Args("PATH", "[JSON]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			lazy := &lazyNATS{server: server}
			defer lazy.close()
			o.NATS = lazy.connect
			return f.run(cmd, args[0], args[1:], o)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.graphs, "graphs", nil, "another `PATH` to load, for subgraphs; repeatable")
	flags.StringVar(&f.graph, "graph", "", "the `NAME` of the graph to run, when PATH is a folder")
	flags.StringVar(&f.id, "id", "", "the job's `ID`, from which the keys of its effects derive (default random)")
	flags.StringArrayVar(&f.answers, "answer", nil, "`[QUESTION=]JSON` that answers one question; repeatable")
	flags.StringArrayVar(&f.signals, "signal", nil, "`NAME[=JSON]` that is sent when the job waits for it, under any key; repeatable")
	flags.StringArrayVar(&f.tasks, "task", nil, "`NAME=JSON`, the result of every task of that name; repeatable")
	flags.BoolVar(&f.skipWaits, "skip-waits", false, "pass over sleeps, backoff, and the expiry of questions and waits that get nothing")
	flags.StringVar(&f.scheduledAt, "scheduled-at", "", "the `TIME` that $job.scheduled_at gives, as in a schedule's run")
	flags.StringVar(&f.from, "from", "", "go on with the job in `FILE`, a line of \"cairn dlq export\"; - is standard input")
	flags.StringArrayVar(&f.secrets, "secret", nil, "with --from: `NAME=JSON`, a stand-in for a secret value that the export hides; repeatable")
	flags.StringArrayVar(&f.allowed, allowFlag, nil, "with --from: a `HOST` that may get the job's real calls, under its real idempotency keys; repeatable")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, path string, input []string, o graphfile.Options) error {
	if f.from != "" && (len(input) > 0 || f.id != "" || f.graph != "") {
		return cli.Usagef("--from supplies the input, the id and the graph; leave those out")
	}
	if f.from == "" && cli.Typed(cmd.Flag("secret")) {
		return cli.Usagef("--secret goes only with --from; any other run takes secret fields in its input")
	}
	guard, err := f.guard(cmd)
	if err != nil {
		return err
	}
	answers, err := parseAnswers(f.answers)
	if err != nil {
		return err
	}
	signals, err := parseSignals(f.signals)
	if err != nil {
		return err
	}
	takers, err := parseTasks(f.tasks)
	if err != nil {
		return err
	}
	paths := append([]string{path}, f.graphs...)
	o.Complete, o.Warn = anyFolder(paths...), func(e *graphfile.Error) { warn(cmd, "%v", e) }
	o.Secrets = guard.hide
	graphs, err := graphfile.Load(paths, o)
	if err != nil {
		return err
	}
	s := &session{cmd: cmd, graphs: graph.Registry{}, answers: answers, signals: signals, skipWaits: f.skipWaits}
	s.Takers = takers
	for _, g := range graphs {
		if err := s.graphs.Add(g); err != nil {
			return err
		}
	}
	for _, g := range graphs {
		for _, n := range g.Nodes {
			if n.Subgraph != "" && n.Child == nil && s.graphs[n.Subgraph] == nil {
				return fmt.Errorf("node %q calls the graph %q; add its file with --graphs", n.Name, n.Subgraph)
			}
		}
	}
	if f.from != "" {
		err = s.openExport(f.from, f.secrets)
	} else if s.Graph, err = f.choose(graphs, s.graphs, path); err == nil {
		err = s.openInput(cmp.Or(f.id, "run-"+strings.ToLower(rand.Text())), input)
	}
	if err == nil && f.scheduledAt != "" {
		if s.Job.ScheduledAt, err = span.ParseTime(f.scheduledAt); err != nil {
			return cli.Usagef("--scheduled-at is %.60q; %w", f.scheduledAt, err)
		}
	}
	if err != nil {
		return err
	}
	if f.from != "" {
		return guard.run(cmd.Context(), s)
	}
	return s.run(cmd.Context())
}

// choose picks the graph named, or that of the file, or the one that no other calls.
func (f *runFlags) choose(loaded []*graph.Graph, graphs graph.Registry, path string) (*graph.Graph, error) {
	names := slices.Sorted(maps.Keys(graphs))
	switch {
	case f.graph != "" && graphs[f.graph] == nil:
		return nil, fmt.Errorf("there is no graph %q; the files define %s", f.graph, strings.Join(names, ", "))
	case f.graph != "":
		return graphs.Find(f.graph, 0), nil
	case !anyFolder(path):
		return loaded[0], nil
	}
	roots := slices.Clone(names)
	for _, g := range loaded {
		for _, n := range g.Nodes {
			roots = slices.DeleteFunc(roots, func(name string) bool { return name == n.Subgraph && name != g.Name })
		}
	}
	if len(roots) != 1 {
		return nil, cli.Usagef("choose one of the graphs with --graph: %s", strings.Join(names, ", "))
	}
	return graphs.Find(roots[0], 0), nil
}

func (s *session) openInput(id string, args []string) (err error) {
	input := []byte("{}")
	if len(args) > 0 {
		if input = []byte(args[0]); args[0] == "-" {
			if input, err = readText(s.cmd, "-"); err != nil {
				return err
			}
		}
	}
	if input, err = jsonx.Object(input); err != nil {
		return cli.Usagef("the input is %w", err)
	}
	s.Job, s.Memory = engine.Job{Namespace: wire.DefaultNamespace, ID: id, Input: input, Started: time.Now()}, &sim.Memory{}
	return nil
}

func (s *session) openExport(path string, secrets []string) error {
	text, err := readText(s.cmd, path)
	if err != nil {
		return err
	}
	export, err := record.ParseExport(text)
	if first, _, several := bytes.Cut(bytes.TrimSpace(text), []byte("\n")); err != nil && several {
		if _, err := record.ParseExport(first); err == nil {
			return fmt.Errorf("%s holds several jobs; export one, by its id", path)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if s.Graph = s.graphs.Find(export.Graph, export.Version()); s.Graph == nil {
		return fmt.Errorf("the job needs version %d of graph %q, which no file defines", max(export.Version(), 1), export.Graph)
	}
	if export, err = fillSecrets(export, s.Graph, secrets); err != nil {
		return err
	}
	s.Job, s.Memory = sim.Replaying(export, time.Now())
	return nil
}

// readText reads a file, or standard input for "-".
func readText(cmd *cobra.Command, path string) (data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(cmd.InOrStdin())
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}
