// Package graphfile compiles graph files, in YAML or JSON, to graphs for the engine.
//
// load.go finds and reads the files, graph.go and node.go compile them, and each
// kind of node has a file of its own. effect.go makes a call, and result.go reads its reply. A [Kind] adds one from outside.
package graphfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/textfile"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/oauth"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

const maxFileBytes = 1 << 20

// Options are what graph files need from their surroundings. The zero value works.
type Options struct {
	// LookupEnv reads env.NAME; os.LookupEnv by default.
	LookupEnv func(name string) (string, bool)
	// WithoutEnv reads no environment and skips the checks that need its values.
	// The graphs are then good for checking and drawing only.
	WithoutEnv bool
	// Complete says that the files hold every graph there is, which makes a
	// subgraph that none of them defines a mistake.
	Complete bool
	// Strict makes a mistake of an expression that can only give null. Otherwise it is a
	// warning, since a running job may have a field that an older graph or an operator gave it.
	Strict bool
	// NATS returns the connection for nats nodes. Only running graphs call it, so
	// it may be one that is made after Load.
	NATS func(context.Context) (*nats.Conn, error)
	// Network replaces the dialer, resolver or TLS settings of http nodes.
	Network outbound.Network
	// StandIn, if set, gets every call that would reach a server, and each OAuth token is oauth.TestToken.
	StandIn StandIn
	// Unset, if set, is told of the variables that a graph reads and the environment lacks, which are then no mistake.
	// Such a graph must not run.
	Unset func(g *graph.Graph, names []string)
	// Kinds adds kinds of node, by the key that selects each.
	Kinds map[string]Kind
	// Warn is told of what loads, but is likely to fail when it runs.
	Warn func(*Error)
	// Secrets is told which variables of the environment are secrets or hold one, once the files have loaded.
	Secrets func(names []string)
}

// Error is a mistake in a graph file.
type Error struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"` // zero if it is about the whole file
	Problem string `json:"problem"`
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Problem
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem)
}

// Load compiles graph files, and those directly in folders, in the order given. It passes over test files.
// Its error joins one [*Error] for each file with a mistake.
func Load(paths []string, o Options) ([]*graph.Graph, error) {
	if o.LookupEnv == nil {
		o.LookupEnv = os.LookupEnv
	}
	names, err := findFiles(paths)
	if err != nil {
		return nil, err
	}
	if o.StandIn != nil {
		o.Network = outbound.Offline(o.StandIn)
	}
	shared := newCommon(o.Network)
	files := make([]*file, len(names))
	for i, name := range names {
		files[i] = &file{name: name, options: o, common: shared}
		files[i].load()
	}
	if joinMistakes(files) == nil {
		link(files, o.Complete)
	}
	if err := joinMistakes(files); err != nil {
		return nil, err
	}
	if o.Secrets != nil {
		o.Secrets(shared.vault.Names())
	}
	graphs := make([]*graph.Graph, len(files))
	for i, f := range files {
		if graphs[i] = f.graph; f.unset != nil {
			o.Unset(f.graph, f.unset)
		}
	}
	return graphs, nil
}

// Mistakes takes an error of [Load] apart.
func Mistakes(err error) []*Error {
	parts := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		parts = joined.Unwrap()
	}
	var all []*Error
	for _, part := range parts {
		if mistake, ok := errors.AsType[*Error](part); ok {
			all = append(all, mistake)
		}
	}
	return all
}

func joinMistakes(files []*file) error {
	var all []error
	for _, f := range files {
		all = append(all, f.mistake)
	}
	return errors.Join(all...)
}

// findFiles lists each file once, however many paths or links lead to it.
func findFiles(paths []string) ([]string, error) {
	var names []string
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := filesAt(path)
		if err != nil {
			return nil, &Error{File: path, Problem: withoutPath(err)}
		}
		for _, name := range slices.DeleteFunc(found, IsTest) { // a shell's *.yaml names them too
			target, _ := filepath.Abs(name)
			if resolved, err := filepath.EvalSymlinks(target); err == nil { // else reading it says why
				target = resolved
			}
			if !seen[target] {
				seen[target] = true
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 && len(paths) > 0 {
		return nil, &Error{File: paths[0], Problem: "a test file is no graph; run it with cairn graph test"}
	}
	return names, nil
}

// IsTest reports whether a file's name is that of a graph's tests.
func IsTest(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".test.yaml") || strings.HasSuffix(name, ".test.yml")
}

func filesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		// Hidden names cover editors' leftovers and a ConfigMap's ..data folders.
		name := strings.ToLower(entry.Name())
		if !entry.IsDir() && name[0] != '.' && !IsTest(name) && !strings.HasSuffix(name, ".schema.json") &&
			slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the folder has no .yaml, .yml or .json file that holds a graph")
	}
	return names, nil
}

func withoutPath(err error) string {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err.Error()
	}
	return err.Error()
}

// Read reads another kind of file by the rules of graph files. Its error is the first mistake, as an [*Error].
func Read(name string, read func(c *Compiler, root *yaml.Node)) error {
	f := &file{name: name}
	if root := f.parse(); root != nil {
		read(&Compiler{file: f}, root)
	}
	return f.mistake
}

func (f *file) load() {
	if root := f.parse(); root != nil {
		f.compile(root)
	}
}

// parse returns nil after a mistake.
func (f *file) parse() *yaml.Node {
	text, err := readText(f.name)
	if err != nil {
		f.fail(0, withoutPath(err))
		return nil
	}
	root, mistake := yamldoc.Parse(text, strings.EqualFold(filepath.Ext(f.name), ".json"))
	if mistake != nil {
		f.fail(mistake.Line, mistake.Problem)
		return nil
	}
	return root
}

func (f *file) compile(root *yaml.Node) {
	f.tokens = map[string]*oauth.Source{}
	(&Compiler{file: f, variables: []string{"$job", "$error"}}).compileGraph(root)
}

func readText(name string) ([]byte, error) {
	source, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer source.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) <= maxFileBytes {
		return textfile.Decode(data)
	}
	size := fmt.Sprint("over ", maxFileBytes)
	if info, err := source.Stat(); err == nil && info.Size() > maxFileBytes { // a pipe has no size
		size = fmt.Sprint(info.Size())
	}
	return nil, fmt.Errorf("the file is %s bytes; the limit is %d (1 MiB)", size, maxFileBytes)
}

// link checks what files say about each other, and shares their dependencies.
func link(files []*file, complete bool) {
	defined := map[string][]*file{}
	declared := map[string]*file{}
	for _, f := range files {
		for _, other := range defined[f.graph.Name] {
			if other.graph.Version == f.graph.Version {
				f.fail(f.nameLine, fmt.Sprintf("version %d of graph %q is also in %s; give one another name or version", f.graph.Version, f.graph.Name, other.name))
			}
		}
		defined[f.graph.Name] = append(defined[f.graph.Name], f)
		for name := range f.graph.Dependencies {
			if other := declared[name]; other == nil || f.tokens[name] != nil || other.tokens[name] == nil {
				declared[name] = f
			}
		}
	}
	for _, f := range files {
		for _, use := range f.subgraphs {
			// Unless the files are all there is, another worker may have what they lack.
			if problem, missing := use.check(f, defined); missing && complete {
				f.fail(use.name.Line, problem)
			} else if problem != "" && f.options.Warn != nil {
				f.options.Warn(&Error{File: f.name, Line: use.name.Line, Problem: problem})
			}
		}
		for _, n := range f.uses {
			if declared[n.Value] == nil {
				f.fail(n.Line, fmt.Sprintf("no file declares %q under dependencies%s", n.Value, suggest(n.Value, slices.Sorted(maps.Keys(declared)))))
			} else if f.graph.Dependencies[n.Value] == nil {
				f.graph.Dependencies[n.Value], f.tokens[n.Value] = declared[n.Value].graph.Dependencies[n.Value], declared[n.Value].tokens[n.Value]
			}
			if f.tokens[n.Value] != nil && slices.Contains(f.tokenless, n) && f.options.Warn != nil {
				f.options.Warn(&Error{File: f.name, Line: n.Line, Problem: fmt.Sprintf("the token of %q is sent only by an http or nats node or a tool that uses it itself", n.Value)})
			}
		}
	}
}

func (u subgraphUse) check(caller *file, defined map[string][]*file) (problem string, missing bool) {
	name := u.name.Value
	superseded := slices.ContainsFunc(defined[caller.graph.Name], func(f *file) bool { return f.graph.Version > caller.graph.Version })
	switch versions := defined[name]; {
	case versions == nil:
		return fmt.Sprintf("no file defines the graph %q%s", name, suggest(name, slices.Sorted(maps.Keys(defined)))), true
	case u.version != 0 && !slices.ContainsFunc(versions, func(f *file) bool { return f.graph.Version == u.version }):
		return fmt.Sprintf("no file defines version %d of the graph %q", u.version, name), true
	case u.version == 0 && superseded && len(versions) > 1:
		return fmt.Sprintf("a new job that is pinned to this old version will stop here, since %q has several versions; add version: to say which one to call", name), false
	}
	return "", false
}
