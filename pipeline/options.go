package pipeline

import (
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/engine"
)

// GraphOption is a setting for [New]: [Version], [Limits] or [Retry].
type GraphOption interface{ applyGraph(*engine.Graph) }

// NodeOption is a setting of a node.
type NodeOption interface{ applyNode(*settings) }

// Option is a setting that fits both a graph and a node.
type Option interface {
	GraphOption
	NodeOption
}

// nodeKind is a set of the things that take node options.
type nodeKind int

const (
	plainNode nodeKind = 1 << iota
	eachNode
	subgraphNode
	router
	anyNode = plainNode | eachNode | subgraphNode
)

// settings collects the options of one node or router.
type settings struct {
	kind      nodeKind
	misplaced []string

	node        *engine.Node
	each        engine.Each
	onItemError any // a func(I, failure.Summary) S, which Each checks
	fresh       bool
}

func (d *definition) settings(name string, kind nodeKind, options []NodeOption) settings {
	s := settings{kind: kind, node: &engine.Node{Name: name}}
	for _, option := range options {
		option.applyNode(&s)
	}
	for _, option := range s.misplaced {
		d.mistake(name, "%s", option)
	}
	return s
}

type nodeOption struct {
	fits nodeKind
	rule string // the mistake, anywhere else
	set  func(*settings)
}

func (o nodeOption) applyNode(s *settings) {
	if s.kind&o.fits == 0 {
		s.misplaced = append(s.misplaced, o.rule)
		return
	}
	o.set(s)
}

type retryOption failure.Policy

func (o retryOption) applyGraph(g *engine.Graph) { g.Retry = failure.Policy(o) }
func (o retryOption) applyNode(s *settings)      { s.node.Retry = failure.Policy(o) }

// Retry sets the retry policy. Fields left out are inherited: a router's from
// its node, a node's from its graph and a graph's from the worker.
func Retry(policy failure.Policy) Option { return retryOption(policy) }

// Timeout limits each try. On a subgraph it spans the child's waits too. By default there is no limit.
func Timeout(limit time.Duration) NodeOption {
	return nodeOption{fits: anyNode | router, set: func(s *settings) { s.node.Timeout = limit }}
}

// Join makes a node wait until no running branch can reach it, and then run once.
func Join() NodeOption {
	return nodeOption{anyNode, "Join is for nodes, not for Route", func(s *settings) { s.node.Join = true }}
}

// Was lists a node's earlier names, oldest first. Jobs under way then keep
// their place and their effects' keys.
func Was(names ...string) NodeOption {
	return nodeOption{anyNode, "Was is for nodes, not for Route", func(s *settings) { s.node.Was = append(s.node.Was, names...) }}
}

// Uses puts each try under the breaker and limits of a [Dependency].
func Uses(dependency string) NodeOption {
	return nodeOption{anyNode, "Uses is for nodes, not for Route", func(s *settings) { s.node.Uses = dependency }}
}

type versionOption int

func (o versionOption) applyGraph(g *engine.Graph) { g.Version = int(o) }

// Version sets the graph's version; the default is 1. A worker can hold several.
// A new job takes the highest, and keeps it to its end.
func Version(version int) GraphOption { return versionOption(version) }

// Limits is the [GraphOption] that bounds a run. A field left at zero takes the
// worker's setting, whose default is given here.
type Limits struct {
	Steps      int           // 1,000
	Visits     int           // of one node; only Steps bounds them
	Depth      int           // of subgraphs; 16
	Retries    int           // of the job and its subgraphs; 1,000 and 10 for each fan-out item
	Time       time.Duration // of the job, waits included; none
	Items      int           // in one fan-out; 10,000
	StateBytes int           // of the state, and of one effect's result; 16 MiB
	Nesting    int           // levels of JSON; 200
	ErrorBytes int           // of stored error text; 4 KiB
}

func (l Limits) applyGraph(g *engine.Graph) { g.Limits = engine.Limits(l) }
