package graphfile

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/template"
	"github.com/cairn/cairn/internal/graphfile/vault"
)

// standIn is every value of env under Options.WithoutEnv.
const standIn = "http://env.invalid"

// readEnv runs an expression that names environment variables.
func (c *Compiler) readEnv(n *yaml.Node, expr *template.Expr, shown string) part {
	if !c.outgoing {
		c.Failf(n, "%s cannot be used here, where its value would be stored with the job; env is for the parts of a call, such as url, headers and body", shown)
	}
	if c.options.Unset != nil {
		for _, name := range expr.Env {
			if _, ok := c.options.LookupEnv(name); !ok {
				c.unset, c.options.WithoutEnv = append(c.unset, name), true // the options are this file's own copy
			}
		}
	}
	if c.WithoutEnv() {
		return part{value: standIn, where: shown}
	}
	var environ []string
	values := map[string]string{}
	for _, name := range expr.Env {
		value, ok := c.options.LookupEnv(name)
		if !ok {
			c.Failf(n, "the environment variable %s is not set", name)
		}
		values[name], environ = value, append(environ, name+"="+value)
	}
	value, err := expr.EvalEnv(environ)
	if err != nil {
		c.Failf(n, "%s fails on the value in the environment", shown) // jq's error would quote it
	}
	use := c.vault.Read(shown, template.Text(value), expr.Env, values)
	c.envUses = append(c.envUses, use)
	return part{value: value, where: shown, env: &use}
}

// introduction finds the name that text gives to the value after it: "?key=", "Bearer " or "<password>".
var introduction = regexp.MustCompile(`([\w-]+)["']?\s*[=:>]\s*["']?$|(Bearer) $`)

// concealByPlace makes secrets of the values of env that stand where a secret would.
func (c *Compiler) concealByPlace(t *Text) {
	var all []vault.Use
	for i, p := range t.parts {
		if p.env == nil {
			continue
		}
		all = append(all, *p.env)
		name := introduction.FindStringSubmatch(t.literal(i - 1))
		if isPassword := strings.HasPrefix(t.literal(i+1), "@") && strings.Contains(t.literal(0), "://"); isPassword || name != nil && redact.NamesSecret(name[1]+name[2]) {
			vault.Conceal(*p.env)
		}
	}
	if redact.NamesSecret(c.under) {
		vault.Conceal(all...)
	}
}

// Redact replaces each secret in an error by its name. The result is classified as err is.
// It is for use once the files have loaded.
func (c *Compiler) Redact(err error) error { return redacted(err, c.vault.Redact) }

func redacted(err error, hide func(string) string) error {
	if err == nil || graph.IsInterrupt(err) || hide(err.Error()) == err.Error() {
		return err
	}
	return graph.Redacted(err, hide)
}
