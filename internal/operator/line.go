package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// Line is the unfinished jobs of one graph and order key.
type Line struct {
	Graph string `json:"graph"`
	Key   string `json:"key"`
	// Holder is the job that has the turn, and Status is its own.
	Holder string      `json:"holder"`
	Status jobs.Status `json:"status"`
	// Waiting counts the jobs behind it, and Next has the first of them.
	Waiting int64    `json:"waiting"`
	Next    []string `json:"next,omitempty"`
	// BlockedSince is set while the holder is dead.
	BlockedSince time.Time `json:"blocked_since,omitzero"`
}

// linesSearched bounds the lines that are read to find those of one graph.
const linesSearched = 5000

// Lines returns up to a number of the lines that are blocked or have jobs waiting: the blocked first, and then the longest.
// graphName, unless empty, picks those of one graph.
func (c *Client) Lines(ctx context.Context, graphName string, most int) ([]Line, error) {
	read := most
	if graphName != "" {
		read = max(most, linesSearched)
	}
	digests, err := c.Store.CrowdedLines(ctx, read)
	if err != nil {
		return nil, err
	}
	found := []Line{}
	for digests := range slices.Chunk(digests, 64) {
		page := make([]Line, len(digests))
		var reads errgroup.Group
		for i, digest := range digests {
			reads.Go(func() (err error) {
				page[i], err = c.line(ctx, digest, 0)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		if found = append(found, slices.DeleteFunc(page, func(l Line) bool { return l.Graph == "" || cmp.Or(graphName, l.Graph) != l.Graph })...); len(found) >= most {
			return found[:most], nil
		}
	}
	return found, nil
}

// Line returns that of a key, with up to a number of the jobs that wait. Holder is empty if it has no job.
func (c *Client) Line(ctx context.Context, graphName, key string, next int) (Line, error) {
	if err := wire.CheckName("graph", graphName); err != nil {
		return Line{}, badArgument(err.Error())
	}
	l, err := c.line(ctx, graph.LineOf(graphName, key), next)
	l.Graph, l.Key = graphName, cmp.Or(l.Key, key)
	return l, err
}

// line has no graph if its holder has just gone.
func (c *Client) line(ctx context.Context, digest string, next int) (Line, error) {
	stored, err := c.Store.Line(ctx, digest, next)
	l := Line{Holder: stored.Holder, Waiting: stored.Length, Next: stored.Next, BlockedSince: stored.BlockedSince}
	if err != nil || l.Holder == "" {
		return l, err
	}
	j, err := c.Store.Peek(ctx, l.Holder)
	if errors.Is(err, jobs.ErrUnknown) {
		return l, nil
	} else if err == nil {
		l.Graph, l.Key, l.Status = j.Graph, j.Describe().OrderKey, j.Status
	}
	return l, err
}

// TenantStats is one tenant's jobs in a queue, of every priority. Tenant is empty for the admitted jobs that have none.
type TenantStats struct {
	Queue   string `json:"queue"`
	Tenant  string `json:"tenant"`
	Ready   int64  `json:"ready"`
	Running int64  `json:"running"`
}

// Tenants returns those that have a job ready or running, the busiest first. queue, unless empty, picks those of one queue.
func (c *Client) Tenants(ctx context.Context, queue string) ([]TenantStats, error) {
	shares, err := c.Store.Shares(ctx)
	all, at := []TenantStats{}, map[[2]string]int{}
	for _, share := range shares {
		name := [2]string{share.Lane.Queue(), share.Tenant}
		if cmp.Or(queue, name[0]) != name[0] {
			continue
		} else if _, known := at[name]; !known {
			at[name], all = len(all), append(all, TenantStats{Queue: name[0], Tenant: share.Tenant})
		}
		all[at[name]].Ready += share.Ready
		all[at[name]].Running += share.Running
	}
	slices.SortFunc(all, func(a, b TenantStats) int {
		return cmp.Or(cmp.Compare(b.Ready+b.Running, a.Ready+a.Running), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Tenant, b.Tenant))
	})
	return all, err
}
