package graphfile

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/cairn/cairn/internal/base/httpurl"
	"github.com/cairn/cairn/internal/base/span"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/oauth"
	"github.com/cairn/cairn/internal/graphfile/yamldoc"
)

const (
	defaultFailures = 5
	defaultCooldown = 30 * time.Second
)

func (c *Compiler) dependencies(n *yaml.Node) map[string]*graph.Dependency {
	all := map[string]*graph.Dependency{}
	for key, spec := range c.Pairs(n, "dependencies") {
		f := c.Fields(spec, "a dependency", "breaker", "concurrency", "rate", "per", "oauth2")
		d := &graph.Dependency{Name: c.Name(key), Concurrency: c.Int(f.Get("concurrency"), 1)}
		if spec := f.Get("breaker"); spec != nil {
			breaker := c.Fields(spec, "breaker", "failures", "cooldown")
			d.Failures = cmp.Or(c.Int(breaker.Get("failures"), 1), defaultFailures)
			d.Cooldown = cmp.Or(c.Duration(breaker.Get("cooldown")), defaultCooldown)
		}
		if rate := f.Get("rate"); rate != nil {
			d.Rate, d.RatePer = c.rate(rate)
		}
		if per := c.With("$item", "$index").Text(f.Get("per")); per != nil {
			if _, fixed := per.Fixed(); fixed {
				c.Failf(f.Get("per"), "per takes an expression, such as ${.tenant}")
			}
			d.Per = func(ctx context.Context, t *graph.Try) (string, error) { return per.render(ctx, tryScope(t), anyValue) }
		}
		if spec := f.Get("oauth2"); spec != nil {
			c.tokens[d.Name] = c.oauth2(d.Name, spec)
		}
		all[d.Name] = d
	}
	return all
}

var rateForm = regexp.MustCompile(`^([1-9][0-9]{0,8}) ?/ ?([0-9.]*)([a-z][a-z0-9]*)$`)

func (c *Compiler) rate(n *yaml.Node) (int, time.Duration) {
	if parts := rateForm.FindStringSubmatch(c.String(n)); parts != nil {
		calls, _ := strconv.Atoi(parts[1])
		if per, _ := span.Parse(cmp.Or(parts[2], "1") + parts[3]); per > 0 {
			return calls, per
		}
	}
	c.Failf(n, "%s is not a rate such as 10/s, 600/m or 5/10s", yamldoc.Describe(n))
	return 0, 0
}

func (c *Compiler) oauth2(dependency string, n *yaml.Node) *oauth.Source {
	f := c.Fields(n, "oauth2", "token_url", "client_id", "client_secret", "scope", "params")
	// A value from a mounted file often ends in a newline.
	setting := func(name string, n *yaml.Node) string { return strings.TrimSpace(c.Under(name).Setting(n)) }
	config := &clientcredentials.Config{
		TokenURL: setting("", f.Need("token_url")), ClientID: setting("", f.Need("client_id")),
		ClientSecret: setting("client_secret", f.Need("client_secret")), EndpointParams: url.Values{},
	}
	for _, scope := range c.List(f.Get("scope")) {
		config.Scopes = append(config.Scopes, setting("", scope))
	}
	for name, value := range c.Pairs(f.Get("params"), "params") {
		config.EndpointParams.Set(name.Value, setting(name.Value, value))
	}
	if c.StandIn() != nil {
		return oauth.NewTestSource(dependency)
	} else if c.Failed() || c.WithoutEnv() {
		return oauth.NewSource(dependency, config, c.client)
	}
	if _, err := httpurl.Parse(config.TokenURL); err != nil {
		c.Failf(f.Get("token_url"), "%v", err)
	}
	if config.ClientID == "" || config.ClientSecret == "" {
		c.Failf(n, "client_id or client_secret is empty; check the environment")
	}
	// Files that declare a dependency alike share its token.
	key := fmt.Sprintf("%q", []any{dependency, config.TokenURL, config.ClientID, config.ClientSecret, config.Scopes, config.EndpointParams.Encode()})
	c.sources[key] = cmp.Or(c.sources[key], oauth.NewSource(dependency, config, c.client))
	return c.sources[key]
}
