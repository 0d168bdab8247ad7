package graphfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
	"github.com/cairn/cairn/internal/jsonx"
)

// CallTimeout is the time limit of a call whose node states none.
const CallTimeout = 5 * time.Minute

var (
	builtinKinds = []string{"http", "nats", "task", "graph", "ask", "sleep", "wait", "enqueue", "fail", "model", "agent"}
	nodeKeys     = []string{
		"set", "next", "route", "join", "effect", "version", "input", "fresh", "each", "parallel", "tolerate", "on_item_error",
		"retry", "timeout", "on_error", "undo", "uses", "was", "skippable", "description",
	}
)

func (c *Compiler) compileNode(key, spec *yaml.Node) *graph.Node {
	kinds := slices.Clone(builtinKinds)
	for _, kind := range slices.Sorted(maps.Keys(c.options.Kinds)) {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	name := c.Name(key)
	if name == end || name == endNode {
		c.Failf(key, "the name %q is reserved; a branch ends at a node with no next, or with next: end", name)
	}
	if slices.Contains(kinds, name) && spec.Kind == yaml.ScalarNode && spec.Tag != yamldoc.Null {
		c.Failf(key, "%q stands where a node's name belongs; indent it under its node", name)
	}
	f := c.Fields(spec, fmt.Sprintf("node %q", name), slices.Concat(kinds, nodeKeys)...)
	kind, work := f.OneOf(kinds...)
	f.onlyWith(kind == "http" || kind == "nats" || kind == graph.TaskKind, "http, nats or task", "effect")
	f.onlyWith(kind == "graph", "graph", "version", "input", "fresh")
	f.onlyWith(f.Get("each") != nil, "each", "parallel", "tolerate", "on_item_error")
	f.onlyWith(f.Get("tolerate") != nil, "tolerate", "on_item_error")
	c.String(f.Get("description"))
	c.reads, c.writes = nil, nil

	node := &graph.Node{
		Name: name, Kind: kind, Join: c.Bool(f.Get("join")), Skippable: c.Bool(f.Get("skippable")), Retry: c.nodeRetry(f.Get("retry")),
		Timeout: c.Duration(f.Get("timeout")), Uses: c.Uses(f.Get("uses")), OnError: c.handlers(f.Get("on_error")),
		Routes: c.routes(f.Get("route")), Next: c.targetsOf(f.Get("next")),
	}
	if next := f.Get("next"); next != nil && len(node.Routes) > 0 {
		if node.Routes[len(node.Routes)-1].If == nil {
			c.Failf(next, "next is never taken, because the last route has no condition")
		}
		// As a last route, since the engine cannot tell `next: end` from no next.
		node.Routes, node.Next = append(node.Routes, graph.Route{To: node.Next}), nil
	}
	for _, old := range c.List(f.Get("was")) {
		node.Was = append(node.Was, c.Name(old))
	}
	task, needs := c, &needs{}
	if slices.ContainsFunc(append([]string{name}, node.Was...), c.isUndo) {
		task = c.With("$undone")
	}
	if undo := f.Get("undo"); undo != nil {
		node.Undo = undo.Value
		c.undos[node.Undo] = append(c.undos[node.Undo], needs)
	}
	if each := f.Get("each"); each != nil {
		task = c.With("$item", "$index")
		node.Each = &graph.Each{Items: c.items(each), Parallel: c.Int(f.Get("parallel"), 1), Tolerate: c.Int(f.Get("tolerate"), 0)}
		if set := task.at(site{node: name, hasError: true}).set(f.Get("on_item_error"), "on_item_error"); set != nil {
			node.Each.OnItemError = func(ctx context.Context, view graph.View, item json.RawMessage, index int) ([]graph.Write, error) {
				return set(ctx, (&Scope{view: &view}).withItem(item, index))
			}
		}
	}
	c.checkWrites(name, f)
	act, variables := task.Using(node.Uses).work(kind, work, f, node, needs)
	set := task.With(variables...).but(func(c *Compiler) { c.needs = needs }).set(f.Get("set"), "set")
	node.Reads, node.Writes = c.reads, c.writes
	needs.secret = slices.ContainsFunc(c.graph.Secret, func(path string) bool {
		field, _, _ := strings.Cut(path, ".")
		return node.Writes.Has(field) || node.Writes.Has(path)
	})
	if needs.secret && needs.shown != nil {
		c.Failf(needs.shown, "node %q sets a secret field, which its stream would show to producers; drop stream, or set that field in another node", name)
	}
	node.Run = c.runner(act, set, kind != "graph", needs, node.Undo != "")
	return node
}

// act is one try of what a node does.
type act func(context.Context, *Scope) (answer, error)

// work compiles what a node does, and returns the variables that this gives its set.
func (c *Compiler) work(kind string, spec *yaml.Node, f Fields, node *graph.Node, needs *needs) (act, []string) {
	switch kind {
	case "":
		return nil, nil
	case "http", "nats":
		node.Timeout = cmp.Or(node.Timeout, CallTimeout)
		compile := c.http
		if kind == "nats" {
			compile = c.nats
		}
		call := compile(spec, f.Get("effect"), needs)
		// The name is part of the effect's key, so it can never change.
		return func(ctx context.Context, s *Scope) (answer, error) { return call.do(ctx, s, "call") }, []string{"$result", "$response"}
	}
	c.tokenless = append(c.tokenless, f.Get("uses"))
	action := c.action(kind, spec, f, node, needs)
	return func(ctx context.Context, s *Scope) (a answer, err error) {
		a.result, err = action(ctx, s)
		return a, err
	}, []string{"$result"}
}

func (c *Compiler) action(kind string, spec *yaml.Node, f Fields, node *graph.Node, needs *needs) Action {
	switch kind {
	case "ask":
		ask := c.Ask(spec)
		return func(ctx context.Context, s *Scope) (json.RawMessage, error) { return ask(ctx, s, "") }
	case "graph":
		return c.subgraph(spec, f, node)
	case graph.TaskKind:
		task := c.task(spec, f.Get("effect"), needs)
		return func(ctx context.Context, s *Scope) (json.RawMessage, error) { return task.asCall(ctx, s, "call") }
	case "sleep":
		return c.sleep(spec)
	case "wait":
		return c.signalWait(spec, needs)
	case "enqueue":
		return c.enqueue(spec)
	case "fail":
		return c.failure(spec)
	}
	if compile := c.options.Kinds[kind]; compile != nil {
		return compile(c.but(func(c *Compiler) { c.needs = needs }), spec, node)
	}
	c.Failf(spec, "this program cannot run %s nodes; the stock worker can", kind)
	return nil
}

// Streams notes that the node's result is shown as it arrives, because of the key at.
func (c *Compiler) Streams(at *yaml.Node) { c.needs.shown = at }

// NotForUndo keeps a member of the node's result from its undo, for which each visit would store it.
func (c *Compiler) NotForUndo(member string) { c.needs.notForUndo = member }

// runner joins a node's action to its set. A subgraph's errors need no redacting:
// its own nodes have done that, and the engine must find its failure in them.
func (c *Compiler) runner(action act, set setter, redact bool, needs *needs, undoable bool) func(context.Context, *graph.Try) ([]graph.Write, error) {
	if action == nil && set == nil {
		return nil
	}
	return func(ctx context.Context, t *graph.Try) (writes []graph.Write, err error) {
		s := tryScope(t)
		if action != nil {
			var a answer
			if a, err = action(ctx, s); set != nil {
				s = s.With("$result", a.result)
			}
			if undoable && err == nil {
				t.Leave(a.forUndo(needs.notForUndo))
			}
			if a.response != nil {
				s = s.with("$response", a.response)
			}
		}
		setting := err == nil && set != nil
		if setting {
			writes, err = set(ctx, s)
		}
		if own, ok := errors.AsType[*failure.Error](err); ok && setting && needs.secret {
			err = failure.New(own.Class, own.Message) // jq's error may quote a value that is not yet known as a secret
		}
		if redact {
			err = c.Redact(err)
		}
		if setting && err != nil && ctx.Err() == nil {
			err = t.Misread(err)
		}
		return writes, err
	}
}

type setter func(context.Context, *Scope) ([]graph.Write, error)

func (c *Compiler) set(n *yaml.Node, key string) setter {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		c.writes.Add(graph.AnyField)
		return c.setAll(c.object(n, key), key)
	}
	var fields []string
	var values []*Value
	for field, value := range c.Pairs(n, key) {
		if strings.Contains(field.Value, "${") {
			c.Failf(field, "a field's name cannot be an expression; give %s one expression that builds the whole object", key)
		}
		fields, values = append(fields, field.Value), append(values, c.Value(value))
		if c.needs != nil && strings.Join(strings.Fields(value.Value), "") == "${$result}" {
			c.copies = append(c.copies, resultCopy{field.Value, c.needs})
		}
	}
	c.writes.Add(fields...)
	// After a failure it still gives the secret fields that it can, so that the job knows their values and hides them.
	return func(ctx context.Context, s *Scope) (_ []graph.Write, failed error) {
		writes := make([]graph.Write, 0, len(fields))
		for i, field := range fields {
			if failed != nil && !slices.ContainsFunc(c.graph.Secret, func(path string) bool { return strings.HasPrefix(path+".", field+".") }) {
				continue
			}
			value, err := values[i].Render(ctx, s)
			if failed = cmp.Or(failed, err); err == nil {
				writes = append(writes, c.graph.Write(field, value))
			}
		}
		return writes, failed
	}
}

// setAll writes every field of the object that an expression gives.
func (c *Compiler) setAll(object *Value, key string) setter {
	return func(ctx context.Context, s *Scope) ([]graph.Write, error) {
		text, err := object.Render(ctx, s)
		if err != nil {
			return nil, err
		}
		if text[0] != '{' {
			return nil, failure.New(failure.Invalid, fmt.Sprintf("%s takes an object, not %s", key, jsonx.Kind(text)))
		}
		var writes []graph.Write
		for field, value := range gjson.ParseBytes(text).ForEach {
			writes = append(writes, c.graph.Write(field.Str, json.RawMessage(value.Raw)))
		}
		return writes, nil
	}
}

func (c *Compiler) items(n *yaml.Node) func(context.Context, graph.View) ([]json.RawMessage, error) {
	var where string // a list that is written out cannot turn out to be something else
	if n.Kind != yaml.SequenceNode {
		where = c.at(site{node: c.site.node, isList: true}).single(n, "each", "${.items}").where
	}
	list := c.Value(n)
	return func(ctx context.Context, view graph.View) ([]json.RawMessage, error) {
		text, err := list.Render(ctx, &Scope{view: &view})
		if err != nil {
			return nil, err
		}
		if text[0] != '[' {
			return nil, failure.New(failure.Invalid, fmt.Sprintf("each takes a list, but %s is %s", where, jsonx.Kind(text)))
		}
		var items []json.RawMessage
		for _, item := range gjson.ParseBytes(text).ForEach {
			items = append(items, slices.Clip(text[item.Index:item.Index+len(item.Raw)]))
		}
		return items, nil
	}
}
