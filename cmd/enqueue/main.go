// Command enqueue publishes jobs. It needs only NATS.
package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// enqueue is the command line.
type enqueue struct {
	nats               *cli.NATS
	id, idField, queue string
	file               string
	fileBytes, version int
	delay              time.Duration
	at, deadline       string
	labels             map[string]string
	priority           jobs.Level
	wait               bool
	timeout            *cli.Timeout
}

func main() {
	var e enqueue
	cmd := &cobra.Command{
		Use:   "enqueue GRAPH [JSON]",
		Short: "Publish jobs",
		Long: `Publish a job, or a file of jobs, and print each id once NATS has stored it.

The input is a JSON object, {} if left out. An id that was enqueued before does
not run again, so a command with --id or --id-field is safe to repeat.

Every flag also reads CAIRN_<FLAG>, such as CAIRN_QUEUE.
Exit status: 0 done, 1 failed, 2 wrong usage.`,
		Example: `  enqueue order '{"item": "tea"}' --id order-42 --wait
  enqueue reminder '{"user": 7}' --delay 10m --deadline 1h --label user=7
  enqueue order --file orders.jsonl --id-field order_id
  jq -c '.orders[]' export.json | enqueue order --file -`,
		Args: cli.Args("GRAPH", "[JSON]"),
		RunE: e.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&e.id, "id", "", "the job's `id` (default: random)")
	flags.StringVar(&e.queue, "queue", wire.DefaultQueue, "the queue's `name`")
	cli.Positive(flags, &e.version, "graph-version", 0, "run this version of the graph (default: the highest that a worker has)")
	cli.Choice(cmd, flags, &e.priority, "priority", jobs.Normal, []jobs.Level{jobs.High, jobs.Normal, jobs.Low}, "within the queue")
	cli.Labels(flags, &e.labels, "a label by which operators can find the jobs")
	flags.StringVar(&e.file, "file", "", "`path` of one object, an array of them, or JSON Lines; - for standard input")
	flags.StringVar(&e.idField, "id-field", "", "the `field` of each input that holds its job's id")
	cli.Positive(flags, &e.fileBytes, "max-file-bytes", 256<<20, "the largest --file, which is held in memory")
	cli.Duration(flags, &e.delay, "delay", 0, "start no sooner than this from now")
	flags.StringVar(&e.at, "at", "", "start no sooner than this `time`, such as 2030-01-31T09:00:00Z")
	flags.StringVar(&e.deadline, "deadline", "", "dead-letter the job unless it ends by this `time`, or this long from now")
	flags.BoolVar(&e.wait, "wait", false, "print each job's record once it has ended or paused; exit 1 unless all succeeded")
	e.timeout, e.nats = cli.AddTimeout(flags), cli.AddNATS(flags)
	cli.AddJSON(cmd)
	cli.Main(cmd)
}
