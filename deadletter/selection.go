package deadletter

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
)

// Selection chooses dead letters: those that match every field that is set.
// The zero Selection reads all of them, and a change refuses it.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	// All lets a change cover every entry. It cannot be combined with IDs.
	All bool `json:"all,omitempty"`

	Graph string `json:"graph,omitempty"`
	Queue string `json:"queue,omitempty"`
	// Labels must all be among the job's.
	Labels map[string]string `json:"labels,omitempty"`
	// Node is where the job failed. A subgraph's node covers the nodes in it.
	Node  string        `json:"node,omitempty"`
	Class failure.Class `json:"class,omitempty"`
	Group string        `json:"group,omitempty"` // a [Group]'s id
	Since time.Time     `json:"since,omitzero"`  // the earliest time of death

	// Through leaves out the entries that came after a [Preview], which gives its
	// value. Without it, a call covers the entries that exist when it begins.
	Through uint64 `json:"through,omitempty"`
}

const groupIDLength = 8

var groupIDForm = regexp.MustCompile(`^[0-9a-f]{8}$`)

func (s Selection) validate() error {
	var err error
	if s.Graph != "" {
		err = wire.CheckName("graph", s.Graph)
	}
	if s.Queue != "" {
		err = cmp.Or(err, wire.CheckName("queue", s.Queue))
	}
	for _, id := range s.IDs {
		err = cmp.Or(err, wire.CheckID(id))
	}
	switch err = cmp.Or(err, label.CheckQuery(s.Labels)); {
	case err != nil:
		return invalid("%v", err)
	case s.All && len(s.IDs) > 0:
		return invalid("select either all dead letters or some by id, not both")
	case s.Class != "" && !slices.Contains(failure.Classes(), s.Class):
		return invalid("there is no class %.60q; use one of %v", s.Class, failure.Classes())
	case s.Group != "" && !groupIDForm.MatchString(s.Group):
		return invalid("%.60q is no group's id, which is %d of 0-9 a-f; `cairn dlq groups` lists them", s.Group, groupIDLength)
	}
	return nil
}

// empty reports whether nothing was chosen, not even everything.
func (s Selection) empty() bool {
	return !s.All && len(s.IDs)+len(s.Labels) == 0 && s.Since.IsZero() && cmp.Or(s.Graph, s.Queue, s.Node, string(s.Class), s.Group) == ""
}

func (s Selection) matches(l letter) bool {
	node := record.AnyItem(l.Failure.Node)
	return l.sequence <= s.Through &&
		(s.Graph == "" || s.Graph == l.Graph) &&
		(s.Queue == "" || s.Queue == l.Queue) &&
		(s.Node == "" || s.Node == node || s.Node == l.Failure.Node || strings.HasPrefix(node, s.Node+"/")) &&
		(s.Class == "" || s.Class == l.Failure.Class) &&
		(s.Group == "" || s.Group == l.group()) &&
		label.Match(l.Labels, s.Labels) && !l.Died.Before(s.Since)
}

// singlesOut reports whether the operator chose this entry knowing of its doubt,
// and did not merely sweep it up with others.
func (s Selection) singlesOut(l letter) bool {
	return len(s.IDs) > 0 || l.Failure.Class == failure.InDoubt && (s.Class != "" || s.Group != "")
}

// excludes says why an entry that was named by its id is left out, or returns nil.
func (s Selection) excludes(l letter) error {
	switch {
	case l.sequence > s.Through:
		return operator.Refuse("job %q died only after it was selected", l.ID)
	case !s.matches(l):
		return operator.Refuse("job %q is dead, but does not match the rest of the selection", l.ID)
	}
	return nil
}
