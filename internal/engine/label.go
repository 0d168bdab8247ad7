package engine

import (
	"context"
	"maps"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
)

// Labels returns a new job's: the producer's, and those that its graph finds in its input.
func Labels(ctx context.Context, g *graph.Graph, job *Job) map[string]string {
	input, given := job.Input, job.Labels
	if len(g.Labels) == 0 && (len(given) == 0 || len(g.Secret) == 0) {
		return given
	}
	state, err := graph.ParseState(input)
	if err != nil {
		return given // the run reports it
	}
	view, mask := graph.View{JobID: job.ID, ScheduledAt: job.scheduled(), State: g.Adopt(state)}, record.Records{}.Mask(g.Secret, input)
	found := newLabels(ctx, g, view, mask, given, nil)
	maps.Copy(found, given)
	maps.Copy(found, hidden(given, mask))
	return found
}

// label gives the job the labels for which its state has a value by now. A label keeps its first value.
func (l *loop) label(f *frame) {
	has := l.records.Labels()
	if found := newLabels(l.ctx, f.graph, f.view(nil), l.mask.Load(), l.job.Labels, has); len(found) > 0 {
		maps.Copy(found, has)
		l.ride(record.Labelled(found))
	}
}

// hideLabels is for when the job has learnt a secret, which a label may have had for some time.
func (l *loop) hideLabels() {
	all := maps.Clone(l.records.AllLabels(l.job.Labels))
	if secret := hidden(all, l.mask.Load()); len(secret) > 0 {
		maps.Copy(all, secret)
		l.ride(record.Labelled(all))
	}
}

// hidden returns the labels that show a secret, in their hidden form.
func hidden(labels map[string]string, mask *redact.Mask) map[string]string {
	secret := map[string]string{}
	for key, value := range labels {
		if mask.Text(value) != value && label.Hide(value) != value {
			secret[key] = label.Hide(value)
		}
	}
	return secret
}

// newLabels fails no job. An expression that fails may only lack a field that a later step sets.
func newLabels(ctx context.Context, g *graph.Graph, view graph.View, mask *redact.Mask, given, has map[string]string) map[string]string {
	found := map[string]string{}
	for _, wanted := range g.Labels {
		if given[wanted.Key] != "" || has[wanted.Key] != "" {
			continue
		}
		if value, o := evaluate(ctx, func() (string, error) { return wanted.Value(ctx, view) }); !o.ends() && value != "" {
			if found[wanted.Key] = label.Fit(value); mask.Text(value) != value {
				found[wanted.Key] = label.Hide(value)
			}
		}
	}
	return found
}
