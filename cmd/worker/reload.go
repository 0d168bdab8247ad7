package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairn/cairn/internal/base/clock"
	"github.com/cairn/cairn/internal/cli/launch"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
)

const (
	// The files are polled, since notifications miss those behind a link, on a network share or in a container's mount.
	lookEvery = 200 * time.Millisecond
	// settleFor is how long the files must stay as they are. An editor saves in several steps, and git writes file after file.
	settleFor = 50 * time.Millisecond
	// mostSettles keeps a file that never stops changing from holding jobs up.
	mostSettles = 20
)

// reloader is --dev's worker. When the files change it makes a rolling deploy within the
// process: a new worker takes the jobs, while the old one finishes the nodes that it has begun.
type reloader struct {
	paths []string
	load  func() ([]*graph.Graph, error)
	build func([]*graph.Graph) (launch.Worker, error)
	log   zerolog.Logger

	current atomic.Pointer[generation]
	running sync.WaitGroup

	mu     sync.Mutex // held through a reload, so that jobs wait for its outcome
	seen   graphfile.Stamp
	looked time.Time // when seen was last known to be true
	names  []string  // of every graph so far
}

// generation is the worker of one load.
type generation struct {
	launch.Worker
	graphs    []*graph.Graph
	handler   func() http.Handler
	stop      context.CancelCauseFunc
	withdrawn chan struct{}
}

// prepare makes the next worker, or changes nothing.
func (r *reloader) prepare(graphs []*graph.Graph) error {
	w, err := r.build(graphs)
	if err == nil {
		r.current.Store(&generation{Worker: w, graphs: graphs, handler: sync.OnceValue(w.Handler), withdrawn: make(chan struct{})})
	}
	return err
}

func (r *reloader) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.current.Load().handler().ServeHTTP(w, req) })
}

func (r *reloader) Check(ctx context.Context) iter.Seq2[launch.Stranded, error] {
	return r.current.Load().Check(ctx)
}

// Run ends when ctx does or a worker fails, and then waits for every worker's drain.
func (r *reloader) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p := &process{Context: ctx, cancel: cancel}
	r.mu.Lock()
	r.start(p, nil)
	r.mu.Unlock()
	for clock.Sleep(ctx, lookEvery) == nil {
		r.look(p, time.Now())
	}
	r.running.Wait()
	return p.err
}

// process is the life that the workers share.
type process struct {
	context.Context
	cancel context.CancelCauseFunc
	once   sync.Once
	err    error
}

func (p *process) fail(err error) { p.once.Do(func() { p.err = err; p.cancel(err) }) }

// start runs the current worker, once the one before it has withdrawn.
func (r *reloader) start(p *process, before *generation) {
	g := r.current.Load()
	g.handler() // a worker counts nothing until it has one
	withdrawn := sync.OnceFunc(func() { close(g.withdrawn) })
	ctx, stop := context.WithCancelCause(launch.WithReload(p, launch.Reload{
		Look: func(sent time.Time) { r.look(p, sent) }, Withdrawn: withdrawn, Exit: p.Done(), Earlier: slices.Clone(r.names),
	}))
	g.stop = stop
	for _, loaded := range g.graphs {
		if !slices.Contains(r.names, loaded.Name) {
			r.names = append(r.names, loaded.Name)
		}
	}
	r.running.Go(func() {
		defer withdrawn()
		if before != nil {
			<-before.withdrawn
		}
		if err := g.Run(ctx); err != nil {
			p.fail(err)
		}
	})
}

// look reloads the files if they have changed. It need not look if it has done so since the time given.
func (r *reloader) look(p *process, since time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.looked.After(since) || !r.changed(p) {
		return
	}
	before := r.current.Load()
	graphs, err := r.load()
	if err == nil {
		err = r.prepare(graphs)
	}
	if err != nil {
		r.report(err)
		return
	}
	r.start(p, before)
	before.stop(launch.ErrReloaded)
	var names []string
	for _, g := range graphs {
		names = append(names, fmt.Sprintf("%s (version %d)", g.Name, g.Version))
	}
	r.log.Info().Strs("graphs", names).Msg("graph files reloaded")
}

// changed reports whether the files differ from those last seen, once they have settled.
func (r *reloader) changed(ctx context.Context) bool {
	r.looked = time.Now()
	stamp := graphfile.StampOf(r.paths)
	if stamp.Equal(r.seen) {
		return false
	}
	for range mostSettles {
		if clock.Sleep(ctx, settleFor) != nil {
			return false
		}
		earlier := stamp
		if r.looked, stamp = time.Now(), graphfile.StampOf(r.paths); stamp.Equal(earlier) {
			break
		}
	}
	differs := !stamp.Equal(r.seen) // a file may have been moved away and back
	r.seen = stamp
	return differs
}

// report begins each mistake's line with FILE:LINE, as `cairn graph check` does.
func (r *reloader) report(err error) {
	if _, inFiles := errors.AsType[*graphfile.Error](err); !inFiles {
		r.log.Error().Msg(err.Error())
	}
	for _, mistake := range graphfile.Mistakes(err) {
		r.log.Error().Msg(mistake.Error())
	}
	r.log.Warn().Msg("graph files not reloaded; the old graphs still run")
}
