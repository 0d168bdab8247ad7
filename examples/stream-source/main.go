// Command stream-source makes a job of each message in an existing JetStream stream. It only changes the
// job stream's settings and exits: NATS does the copying. docs/recipes.md explains it.
//
//	go run ./examples/stream-source --stream ORDERS --subject 'orders.placed.*' --graph ship
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// These are the names in the default namespace and queue.
const jobStream, jobSubjects = "CAIRN_JOBS", "cairn.jobs.default."

// feed says which messages become jobs of which graph.
type feed struct {
	stream, subject, graph string
	history                bool
}

func main() {
	var f feed
	flag.StringVar(&f.stream, "stream", "", "the `name` of the stream to read")
	flag.StringVar(&f.subject, "subject", "", "the `subject` of the messages that become jobs; a token may be *")
	flag.StringVar(&f.graph, "graph", "", "the `name` of the graph to run")
	flag.BoolVar(&f.history, "history", false, "also make jobs of the messages that the stream holds already")
	if flag.Parse(); f.stream == "" || f.subject == "" || f.graph == "" {
		log.Fatal("give --stream, --subject and --graph")
	}
	if err := run(context.Background(), f); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, f feed) error {
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return addSource(ctx, js, f)
}

// addSource keeps the job stream's other sources, and is safe to repeat.
func addSource(ctx context.Context, js jetstream.JetStream, f feed) error {
	if strings.HasSuffix(f.subject, ">") {
		return fmt.Errorf("NATS cannot map %s to a job's subject; write * for each token, and add a source for each length", f.subject)
	}
	origin, err := js.Stream(ctx, f.stream)
	if err != nil {
		return fmt.Errorf("stream %s: %w", f.stream, err)
	}
	jobs, err := js.Stream(ctx, jobStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("there is no stream %s; run `cairn setup` first", jobStream)
	} else if err != nil {
		return err
	}
	config := jobs.CachedInfo().Config
	version := cmp.Or(config.Metadata["_nats.ver"], "2.10") // which does not say
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 15 {
		return fmt.Errorf("NATS %s copies old messages again after a restart; use 2.15 or later", version)
	}
	source := &jetstream.StreamSource{
		Name:              f.stream,
		SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: f.subject, Destination: jobSubjects + f.graph}},
	}
	if !f.history {
		source.OptStartSeq = origin.CachedInfo().State.LastSeq + 1
	}
	if !slices.ContainsFunc(config.Sources, func(s *jetstream.StreamSource) bool {
		return s.Name == source.Name && slices.Equal(s.SubjectTransforms, source.SubjectTransforms)
	}) {
		config.Sources = append(config.Sources, source)
	}
	// NATS would try a message over the limit for ever, and copy none behind it. A worker dead-letters it.
	config.MaxMsgSize = -1
	// NATS would silently drop a message whose Nats-Msg-Id another stream has just used. A worker reports that.
	config.Duplicates = 0
	_, err = js.UpdateStream(ctx, config)
	return err
}
