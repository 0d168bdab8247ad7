package pipeline

import (
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/typed"
)

// GraphOption is a setting for [New]: [Version], [Limits], [Retry], [Retention], [KeepSteps] or [UndoOn].
type GraphOption interface{ applyGraph(*graph.Graph) }

// NodeOption is a setting of a node.
type NodeOption interface{ nodeOption }

type nodeOption = typed.Option

// Option is a setting that fits both a graph and a node.
type Option interface {
	GraphOption
	NodeOption
}

type retryOption struct {
	nodeOption
	policy failure.Policy
}

func (o retryOption) applyGraph(g *graph.Graph) { g.Retry = o.policy }

// Retry sets the retry policy. Fields left out are inherited: a router's from
// its node, a node's from its graph and a graph's from the worker.
func Retry(policy failure.Policy) Option {
	return retryOption{typed.Setting{Fits: typed.AnyNode | typed.Router, Set: func(d *typed.Draft) { d.Node.Retry = policy }}, policy}
}

// Timeout limits each try. On a subgraph it spans the child's waits too. By default there is no limit.
func Timeout(limit time.Duration) NodeOption {
	return typed.Setting{Fits: typed.AnyNode | typed.Router, Set: func(d *typed.Draft) { d.Node.Timeout = limit }}
}

// Join makes a node wait until no running branch can reach it, and then run once.
func Join() NodeOption {
	return typed.Setting{Fits: typed.AnyNode, Rule: "Join is for nodes, not for Route", Set: func(d *typed.Draft) { d.Node.Join = true }}
}

// Was lists a node's earlier names, oldest first. Jobs under way then keep
// their place and their effects' keys.
func Was(names ...string) NodeOption {
	return typed.Setting{Fits: typed.AnyNode, Rule: "Was is for nodes, not for Route", Set: func(d *typed.Draft) { d.Node.Was = append(d.Node.Was, names...) }}
}

// Skippable says that jobs can do without a new node. By default, a job that had passed the node's
// place before it was deployed stops, since the nodes that follow may read what it writes.
func Skippable() NodeOption {
	return typed.Setting{Fits: typed.AnyNode, Rule: "Skippable is for nodes, not for Route", Set: func(d *typed.Draft) { d.Node.Skippable = true }}
}

// Uses puts each try under the breaker and limits of a [Dependency].
func Uses(dependency string) NodeOption {
	return typed.Setting{Fits: typed.AnyNode, Rule: "Uses is for nodes, not for Route", Set: func(d *typed.Draft) { d.Node.Uses = dependency }}
}

type versionOption int

func (o versionOption) applyGraph(g *graph.Graph) { g.Version = int(o) }

// Version sets the graph's version; the default is 1. A worker can hold several.
// A job takes the highest that the first worker to see it has, unless its producer pinned one, and keeps it to its end.
func Version(version int) GraphOption { return versionOption(version) }

type graphSetting func(*graph.Graph)

func (set graphSetting) applyGraph(g *graph.Graph) { set(g) }

// Retention says how long the graph's finished jobs, and so their ids, are kept. The default is the worker's.
func Retention(d time.Duration) GraphOption {
	return graphSetting(func(g *graph.Graph) { g.Retention = d })
}

// KeepSteps keeps what each try of a node wrote, and the prompts that it sent, for operators to see.
// It holds for the graph's subgraphs too.
func KeepSteps() GraphOption { return graphSetting(func(g *graph.Graph) { g.KeepSteps = true }) }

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
	JobBytes   int           // that the job has in Redis; 128 MiB, or eight times StateBytes if that is more
	Nesting    int           // levels of JSON; 200
	ErrorBytes int           // of stored error text; 4 KiB
}

func (l Limits) applyGraph(g *graph.Graph) { g.Limits = graph.Limits(l) }
