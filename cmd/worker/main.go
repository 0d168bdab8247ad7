// Command worker is the stock worker: it runs graph files.
package main

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/agent/modelfile"
	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
	"github.com/cairn/cairn/pipeline"
	"github.com/cairn/cairn/worker"
)

type stock struct {
	paths []string
	where *servers.Flags
	flags *launch.Flags
	dev   *dev
	logs  *cli.Log
	// servers is set once the graphs have loaded, and before any of them runs.
	servers *servers.Servers
}

func main() {
	var s stock
	cmd := &cobra.Command{
		Use:   "worker --graphs PATH",
		Short: "Run jobs of graph files",
		Long: `Run jobs of graph files, until SIGTERM or SIGINT starts a drain.

Every flag also reads CAIRN_<FLAG>, such as CAIRN_CONCURRENCY.`,
		Example: `  worker --dev --graphs order.yaml      with nothing installed; reloads the file when it changes
  worker --dev                          only the servers, for a worker of your own
  worker --graphs graphs/ --check       before a deploy: could these graphs finish the jobs under way?
  worker --graphs graphs/ --queue default --queue refunds --listen :9090`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	cmd.Flags().StringArrayVar(&s.paths, "graphs", nil, "`path` of a graph file or a folder of them; repeatable")
	s.where = servers.AddFlags(cmd.Flags())
	s.flags, s.dev, s.logs = launch.AddFlags(cmd, s.where), addDev(cmd.Flags()), cli.AddLog(cmd)
	cli.AddJSON(cmd)
	cli.Main(cmd)
}

func (s *stock) run(cmd *cobra.Command) error {
	if len(s.paths) == 0 && !s.dev.on {
		return cli.Usagef("name a graph file or a folder of them with --graphs")
	}
	if s.flags.Checks && s.dev.on {
		return cli.Usagef("--check reads the jobs of running servers, and --dev starts empty ones; leave one out")
	}
	if err := s.flags.Check(); err != nil {
		return err
	}
	ctx, log := cmd.Context(), s.logs.Logger(cmd)
	stamp := graphfile.StampOf(s.paths) // first, so that a save during the load is not missed
	graphs, err := s.load(log)
	if err != nil {
		return err
	}
	for _, g := range graphs {
		log.Info().Str("graph", g.Name).Int("version", g.Version).Msg("graph loaded")
	}
	newWorker := func(settings launch.Settings) (launch.Worker, error) {
		if !s.dev.on || !stamp.Rereadable() {
			return s.build(settings, graphs)
		}
		r := &reloader{
			paths: s.paths, seen: stamp, log: log,
			load:  func() ([]*graph.Graph, error) { return s.load(log) },
			build: func(graphs []*graph.Graph) (launch.Worker, error) { return s.build(settings, graphs) },
		}
		return r, r.prepare(graphs)
	}
	if s.flags.Checks {
		return s.flags.RunCheck(cmd, newWorker)
	}
	if s.dev.on {
		defer s.dev.stop()
		if err := s.dev.start(s.where, log); err != nil {
			return err
		}
	}
	if s.servers, err = s.where.Keep("worker", log); err != nil {
		return err
	}
	defer s.servers.Close()
	if s.dev.on {
		stopPage, err := s.dev.servePage(s.servers, log)
		if err != nil {
			return err
		}
		defer stopPage()
	}
	if len(graphs) == 0 {
		log.Info().Msg("no --graphs, so only the servers run; start a worker of your own beside them")
		<-ctx.Done()
		return nil
	}
	return s.flags.Run(ctx, s.servers, log, newWorker)
}

func (s *stock) load(log zerolog.Logger) ([]*graph.Graph, error) {
	return graphfile.Load(s.paths, graphfile.Options{
		Kinds: modelfile.Kinds(),
		NATS:  func(context.Context) (*nats.Conn, error) { return s.servers.NATS, nil },
		Warn:  func(e *graphfile.Error) { log.Warn().Msg(e.Error()) },
	})
}

func (s *stock) build(settings launch.Settings, loaded []*graph.Graph) (launch.Worker, error) {
	settings.AcceptDataLoss = settings.AcceptDataLoss || s.dev.on
	var graphs []pipeline.AnyGraph
	for _, g := range loaded {
		graphs = append(graphs, g)
	}
	return worker.New(worker.Config(settings), graphs...)
}
