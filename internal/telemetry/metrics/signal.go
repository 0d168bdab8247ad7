package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairn/cairn/internal/handover"
)

// Signals counts the signals that one process has dealt with. Workers have it, and so has `cairn serve`.
type Signals struct{ counts *prometheus.CounterVec }

// NewSignals returns counts that start at zero.
func NewSignals() Signals {
	s := Signals{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cairn_signals_total", Help: "Signals that this process stored, found to be repeats, or dropped.",
	}, []string{"outcome"})}
	for _, f := range handover.Fates() {
		s.counts.WithLabelValues(string(f))
	}
	return s
}

// Count counts one.
func (s Signals) Count(f handover.Fate) { s.counts.WithLabelValues(string(f)).Inc() }
