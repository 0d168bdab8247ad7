package graphfile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/oauth"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

// Kind compiles spec, the value under a kind's key, and reports mistakes through
// c. node has its name and the timeout and dependency that the file gave it; the
// Kind may fill in others, such as a default timeout of [CallTimeout].
type Kind func(c *Compiler, spec *yaml.Node, node *graph.Node) Action

// Action is one try of a node. Its result is JSON, or nil for null, and becomes
// $result. Its error is redacted before the engine sees it.
type Action func(context.Context, *Scope) (json.RawMessage, error)

// Compiler reads the parts of one file. It keeps the first mistake and goes on,
// so callers check no errors: after a mistake, nothing that it returned is run.
// Every reader takes nil, for a key that was left out, and returns a zero value.
type Compiler struct {
	*file
	variables []string
	outgoing  bool // env may be used
	site      site
	under     string // the name of the header, parameter or field whose value this is
	using     string // the dependency whose token a call sends
	needs     *needs // of the node's call, while its set is compiled
}

// common is what the files of one Load share.
type common struct {
	client  *outbound.Client
	vault   vault.Vault
	sources map[string]*oauth.Source // by their settings
}

func newCommon(n outbound.Network) *common {
	return &common{client: outbound.NewClient(n), sources: map[string]*oauth.Source{}}
}

// file is what the compilers of one file share.
type file struct {
	*common
	name    string
	options Options
	mistake error

	graph   *graph.Graph
	hosts   *outbound.Hosts
	tokens  map[string]*oauth.Source // by dependency
	envUses []vault.Use
	unset   []string // see Options.Unset
	// keyReads counts the expressions so far that read $key.
	keyReads int
	// reads and writes gather the fields that the node being compiled uses, or else the graph itself.
	reads, writes graph.Fields

	// What is checked once all nodes, or all files, are known.
	nameLine      int
	targets, uses []*yaml.Node
	subgraphs     []subgraphUse
	needsEnd      bool
	mentions      []mention
	copies        []resultCopy
	tokenless     []*yaml.Node            // the uses of nodes that send no token
	undos         map[string][]*needs     // by the names that nodes give as their undo: what those nodes keep of their calls
	soleWrites    map[string][]*yaml.Node // by node: the fields that it sets with no merge rule
}

// subgraphUse is a node's call of a graph. Version 0 leaves the choice to the job.
type subgraphUse struct {
	name    *yaml.Node
	version int
}

func (f *file) fail(line int, problem string) {
	if f.mistake == nil {
		f.mistake = &Error{File: f.name, Line: line, Problem: strings.Join(strings.Fields(problem), " ")}
	}
}

// Failf reports a mistake at n's line. The text must hold no value of env.
func (c *Compiler) Failf(n *yaml.Node, format string, args ...any) {
	if c.mistake == nil {
		c.fail(n.Line, fmt.Sprintf(format, args...))
	}
}

// warnf reports what loads, but is likely to fail when it runs.
func (c *Compiler) warnf(n *yaml.Node, format string, args ...any) {
	if c.options.Warn != nil && !c.Failed() {
		c.options.Warn(&Error{File: c.name, Line: n.Line, Problem: fmt.Sprintf(format, args...)})
	}
}

// doubtf reports what is surely a mistake, though a job may run in spite of it.
func (c *Compiler) doubtf(n *yaml.Node, format string, args ...any) {
	if c.options.Strict {
		c.Failf(n, format, args...)
	}
	c.warnf(n, format, args...)
}

// Failed reports whether the file has a mistake so far.
func (c *Compiler) Failed() bool { return c.mistake != nil }

// WithoutEnv reports whether values of env are stand-ins, which are not worth checking.
func (c *Compiler) WithoutEnv() bool { return c.options.WithoutEnv }

// With returns a compiler whose expressions may also use variables, such as
// "$args". [Scope.With] gives them their values.
func (c *Compiler) With(variables ...string) *Compiler {
	return c.but(func(c *Compiler) { c.variables = slices.Concat(c.variables, variables) })
}

// Outgoing returns a compiler whose templates may use env. It is for values that
// go to a provider and are never stored.
func (c *Compiler) Outgoing() *Compiler { return c.but(func(c *Compiler) { c.outgoing = true }) }

// Under returns a compiler for the value of a header, parameter or field, whose name may make it a secret.
func (c *Compiler) Under(name string) *Compiler { return c.but(func(c *Compiler) { c.under = name }) }

// Using returns a compiler whose calls send a dependency's token, if it has one.
func (c *Compiler) Using(dependency string) *Compiler {
	return c.but(func(c *Compiler) { c.using = dependency })
}

func (c *Compiler) at(s site) *Compiler { return c.but(func(c *Compiler) { c.site = s }) }

func (c *Compiler) but(change func(*Compiler)) *Compiler {
	other := *c
	change(&other)
	return &other
}
