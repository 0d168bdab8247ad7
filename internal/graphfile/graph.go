package graphfile

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/outbound"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

var mergeRules = map[string]graph.Op{"append": graph.Append, "sum": graph.Add, "merge": graph.Merge}

func (c *Compiler) compileGraph(root *yaml.Node) {
	if (Fields{c, root, "the graph"}).Get("apiVersion") != nil {
		c.Failf(root, "this is a Kubernetes manifest, not a graph; keep graph files in a folder of their own")
	}
	f := c.Fields(root, "the graph", "name", "version", "description", "start", "nodes", "merge", "retry", "limits",
		"on_error", "undo_on", "output", "input_schema", "fresh_start", "hosts", "dependencies", "secret", "labels", "retention", "keep", "schedules", "order", "tenant", "$schema")
	name := f.Need("name")
	g := &graph.Graph{
		Name: c.Name(name), Version: c.Int(f.Get("version"), 1), Merge: map[string]graph.Op{},
		Start: c.targetsOf(f.Need("start")), Retry: c.Retry(f.Get("retry")), Limits: c.limits(f.Get("limits")),
		OnError: c.handlers(f.Get("on_error")), FreshStart: c.at(site{hasError: true}).freshStart(f.Get("fresh_start")),
		Output: viewRenderer(c.Value(f.Get("output"))), Dependencies: c.at(site{shared: true}).dependencies(f.Get("dependencies")),
	}
	for _, field := range c.List(f.Get("secret")) {
		if name := c.String(field); name == "" || strings.Contains(name, "${") || strings.Contains(name, ",") {
			c.Failf(field, "secret takes a list of fields, such as [card_token, customer.iban]")
		}
		g.Secret = append(g.Secret, strings.TrimPrefix(field.Value, "."))
	}
	c.graph, c.soleWrites = g, map[string][]*yaml.Node{}
	c.String(f.Get("description"))
	c.allowHosts(f.Get("hosts"))
	for field, rule := range c.Pairs(f.Get("merge"), "merge") {
		g.Merge[field.Value] = mergeRules[c.Choice(rule, "a merge rule", "append", "sum", "merge")]
	}
	input, inputText := c.Schema(f.Get("input_schema"))
	if input != nil {
		g.CheckInput = func(s *graph.State) error { return input.ValidateDecoded(s.Value()) }
	}
	g.Reads, c.reads = c.reads, nil // a job does without a label, so no deploy need stop it for one
	g.Labels, g.Retention = c.labels(f.Get("labels")), c.Duration(f.Get("retention"))
	g.Order, g.Tenant = c.order(f.Get("order")), c.tenant(f.Get("tenant"))
	g.Schedules = c.schedules(f.Get("schedules"))
	g.KeepSteps = c.Choice(f.Get("keep"), "something to keep", "steps") != ""
	g.UndoOn = c.undoOn(f.Get("undo_on"))
	c.findUndos(f.Get("nodes"))
	places := map[string]*yaml.Node{"": f.Get("start")}
	for key, spec := range c.Pairs(f.Need("nodes"), "nodes") {
		places[key.Value] = key
		g.Nodes = append(g.Nodes, c.at(site{node: key.Value}).compileNode(key, spec))
	}
	if c.needsEnd {
		g.Nodes = append(g.Nodes, &graph.Node{Name: endNode})
	}
	c.followUndos()
	if c.checkTargets(); c.Failed() {
		return
	}
	c.checkBranches()
	c.nameLine = name.Line
	if mistake, ok := errors.AsType[*graph.Error](g.Compile()); ok && mistake.Node == "" {
		c.Failf(places[""], "%s", mistake.Problem)
	} else if ok {
		c.Failf(places[mistake.Node], "node %q: %s%s", mistake.Node, mistake.Problem, engineHint(mistake.Problem))
	} else {
		c.followCopies()
		c.checkReads(inputText)
		c.checkSecret(f.Get("secret"), inputText)
	}
}

// checkTargets does what the engine would, with the line of each mention.
func (c *Compiler) checkTargets() {
	names, known := []string{end}, map[string]bool{}
	for _, n := range c.graph.Nodes {
		names, known[n.Name] = append(names, n.Name), true
		for _, old := range n.Was {
			known[old] = true
		}
	}
	if i := slices.IndexFunc(c.targets, func(n *yaml.Node) bool { return !known[n.Value] }); i >= 0 {
		c.Failf(c.targets[i], "there is no node %q%s", c.targets[i].Value, suggest(c.targets[i].Value, names))
	}
}

func viewRenderer(v *Value) func(context.Context, graph.View) (json.RawMessage, error) {
	if v == nil {
		return nil
	}
	return func(ctx context.Context, view graph.View) (json.RawMessage, error) {
		return v.Render(ctx, &Scope{view: &view})
	}
}

func (c *Compiler) labels(n *yaml.Node) (labels []graph.Label) {
	for key, value := range c.Pairs(n, "labels") {
		text := c.Text(value)
		if err := label.CheckKey(key.Value); err != nil {
			c.Failf(key, "%v", err)
		} else if len(labels) == label.Most {
			c.Failf(key, "a graph can have %d labels", label.Most)
		}
		labels = append(labels, graph.Label{Key: key.Value, Value: func(ctx context.Context, view graph.View) (string, error) {
			return text.Render(ctx, &Scope{view: &view})
		}})
	}
	return labels
}

func (c *Compiler) limits(n *yaml.Node) graph.Limits {
	f := c.Fields(n, "limits", "steps", "visits", "depth", "retries", "time", "items")
	return graph.Limits{
		Steps: c.Int(f.Get("steps"), 1), Visits: c.Int(f.Get("visits"), 1), Depth: c.Int(f.Get("depth"), 1),
		Retries: c.Int(f.Get("retries"), 1), Time: c.Duration(f.Get("time")), Items: c.Int(f.Get("items"), 1),
	}
}

func (c *Compiler) freshStart(n *yaml.Node) *graph.FreshStart {
	if n == nil {
		return nil
	}
	f := c.Fields(n, "fresh_start", "attempts", "input")
	return &graph.FreshStart{Attempts: c.Int(f.Need("attempts"), 1), Input: viewRenderer(c.object(f.Get("input"), "input"))}
}

func (c *Compiler) allowHosts(n *yaml.Node) {
	if n == nil {
		return
	}
	c.hosts = &outbound.Hosts{}
	for _, entry := range c.List(n) {
		if host := c.Setting(entry); !strings.Contains(host, standIn) {
			// An API's base URL is in the environment already, and stands for its host.
			if base, err := httpurl.Parse(strings.TrimSpace(host)); err == nil && strings.Contains(entry.Value, "${") {
				c.hosts.AddOrigin(base)
			} else if err := c.hosts.Add(host); err != nil {
				c.Failf(entry, "hosts cannot have %s; %v", yamldoc.Describe(entry), err)
			}
		} else if !c.WithoutEnv() {
			c.Failf(entry, "hosts cannot have a URL")
		}
	}
	if n.Kind == yaml.ScalarNode && n.Value != "public" && suggest(n.Value, []string{"public"}) != "" {
		c.Choice(n, "a list of hosts", "public")
	}
}
