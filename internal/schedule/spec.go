// Package schedule decides when a schedule fires, and what becomes of each of its times. It does no I/O and reads no clock.
package schedule

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/jsonx"
)

// What a time does while an earlier run is unfinished.
const (
	OverlapSkip  = "skip"
	OverlapQueue = "queue"
	OverlapAllow = "allow"
)

// Which of the times run that were missed while nothing could fire them.
const (
	CatchUpLatest = "latest"
	CatchUpAll    = "all"
	CatchUpNone   = "none"
)

const (
	// NameBytes leaves room for a time in the id of a run.
	NameBytes = 200
	// InputBytes is small, since the input is written again with each change of its schedule.
	InputBytes = 64 << 10
	nesting    = 200
)

// Spec is a schedule as someone has asked for it.
type Spec struct {
	// Name is GRAPH/NAME if a graph declares it, and otherwise has no slash.
	Name     string          `json:"name"`
	Graph    string          `json:"graph"`
	Cron     string          `json:"cron,omitempty"`
	Zone     string          `json:"zone,omitempty"`
	Every    time.Duration   `json:"every,omitempty"`
	Jitter   time.Duration   `json:"jitter,omitempty"`
	Overlap  string          `json:"overlap"`
	CatchUp  string          `json:"catch_up"`
	Queue    string          `json:"queue"`
	Priority string          `json:"priority"`
	Input    json.RawMessage `json:"input"`
}

// Mistake is what is wrong with one field of a Spec, which it names as JSON does.
type Mistake struct{ Field, Problem string }

func (m *Mistake) Error() string { return m.Problem }

func mistake(field, format string, args ...any) *Mistake {
	return &Mistake{field, fmt.Sprintf(format, args...)}
}

// WithDefaults fills the fields that are empty.
func (s Spec) WithDefaults() Spec {
	s.Overlap, s.CatchUp = cmp.Or(s.Overlap, OverlapSkip), cmp.Or(s.CatchUp, CatchUpLatest)
	s.Queue, s.Priority = cmp.Or(s.Queue, "default"), cmp.Or(s.Priority, "normal")
	if s.Cron != "" {
		s.Cron, s.Zone = strings.Join(strings.Fields(s.Cron), " "), cmp.Or(s.Zone, "UTC")
	}
	if s.Input == nil {
		s.Input = json.RawMessage("{}")
	}
	return s
}

// CheckName refuses a name that no schedule can have.
func CheckName(name string) error {
	if len(name) > NameBytes {
		return fmt.Errorf("the schedule's name is %d bytes; the limit is %d", len(name), NameBytes)
	} else if name != strings.TrimSpace(name) {
		return fmt.Errorf("the schedule's name %q begins or ends with a space", name)
	}
	return names.CheckText("schedule's name", name)
}

// Declared reports whether the name is that of a graph's own schedule, and gives that graph.
func Declared(name string) (graph string, declared bool) {
	graph, _, declared = strings.Cut(name, "/")
	return graph, declared
}

// Check takes a spec with its defaults. Its error is a *Mistake.
func (s Spec) Check() error {
	for _, c := range []struct {
		field, value string
		words        []string
	}{
		{"overlap", s.Overlap, []string{OverlapSkip, OverlapQueue, OverlapAllow}},
		{"catch_up", s.CatchUp, []string{CatchUpLatest, CatchUpAll, CatchUpNone}},
		{"priority", s.Priority, []string{"high", "normal", "low"}},
	} {
		if !slices.Contains(c.words, c.value) {
			return mistake(c.field, "%s is %.40q; use %s, %s or %s", c.field, c.value, c.words[0], c.words[1], c.words[2])
		}
	}
	switch _, errInput := jsonx.Object(s.Input); {
	case CheckName(s.Name) != nil:
		return mistake("name", "%v", CheckName(s.Name))
	case !names.Valid(s.Graph):
		return mistake("graph", "bad graph name %.140q: %s", s.Graph, names.Rule)
	case !names.Valid(s.Queue):
		return mistake("queue", "bad queue name %.140q: %s", s.Queue, names.Rule)
	case len(s.Input) > InputBytes:
		return mistake("input", "the input is %d bytes; a schedule's limit is %d", len(s.Input), InputBytes)
	case errInput != nil:
		return mistake("input", "the input is %v", errInput)
	case jsonx.CheckNesting(s.Input, nesting) != nil:
		return mistake("input", "the input is %v", jsonx.CheckNesting(s.Input, nesting))
	}
	times, err := s.Times()
	if err != nil {
		return err
	} else if gap := times.shortestGap(); s.Jitter < 0 || s.Jitter > gap {
		return mistake("jitter", "the jitter is %s; it must be from 0 to the shortest time between two runs, which is %s", s.Jitter, gap)
	}
	return nil
}

// Digest is the same for equal specs.
func (s Spec) Digest() string {
	sum := sha256.Sum256(jsonx.Canonical(jsonx.Must(s)))
	return hex.EncodeToString(sum[:8])
}

func (s Spec) sameTimes(other Spec) bool {
	return s.Cron == other.Cron && s.Zone == other.Zone && s.Every == other.Every
}
