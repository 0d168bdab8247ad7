package graphfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/tidwall/sjson"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile/reply"
	"github.com/cairn/cairn/internal/graphfile/vault"
	"github.com/cairn/cairn/internal/jsonx"
)

// A reply becomes $result in two steps. keep makes a record of any reply, so that a call which has
// happened is known as done. read takes $result from the record, and may fail; a mended graph can read it again.

// needs is what a node takes from its call. It is complete once the graph is compiled.
type needs struct {
	result, response bool
	// headers means that it reads more of $response than the status.
	headers bool
	// fields means that the graph indexes the result, and so asks for JSON as response: json does.
	fields bool
	// secret means that the set writes a secret field.
	secret bool
	// shown is the key, if any, by which producers see the result as it arrives.
	shown      *yaml.Node
	notForUndo string // see [Compiler.NotForUndo]
}

// resultCopy is a field that a node sets to its whole result.
type resultCopy struct {
	field string
	needs *needs
}

// followCopies finds the results that are indexed later, through a field.
func (c *Compiler) followCopies() {
	indexed := map[string]bool{}
	for _, m := range c.mentions {
		if _, field := m.expr.Alias(); m.isList {
			indexed[field] = true
		}
		for _, path := range m.expr.Paths() {
			indexed[path[0]] = indexed[path[0]] || len(path) > 1
		}
	}
	for _, copied := range c.copies {
		copied.needs.fields = copied.needs.fields || indexed[copied.field]
	}
}

// reading is how a node reads its replies.
type reading struct {
	*needs
	form     reply.Form
	statuses []reply.Statuses // of the request, and of its reconcile
}

// envelope is what is kept of a reply beside its body. It is stored, so add to it and never change it.
type envelope struct {
	Status int        `json:"status"`
	Form   reply.Form `json:"form"`
	// These two are kept with bytes, to read them in another form.
	Type     string `json:"type,omitempty"`
	Encoding string `json:"encoding,omitempty"`
	// These are kept if the node needs them.
	Headers  map[string]string `json:"headers,omitzero"`
	Links    map[string]string `json:"links,omitempty"`
	Location string            `json:"location,omitempty"`
}

func (c *Compiler) form(n *yaml.Node) reply.Form {
	return reply.Form(c.Choice(n, "a form of response", string(reply.JSON), string(reply.Text), string(reply.Bytes)))
}

var statusKey = regexp.MustCompile(`^[2-5]([0-9][0-9]|xx)$`)

func (c *Compiler) statuses(n *yaml.Node) reply.Statuses {
	meanings, all := append([]string{reply.OK}, graph.ProvidersClasses()...), reply.Statuses{}
	for status, meaning := range c.Pairs(n, "statuses") {
		if !statusKey.MatchString(status.Value) {
			c.Failf(status, "%.60q is not a status such as 404, or a range such as 4xx", status.Value)
		}
		all[status.Value] = c.Choice(meaning, "ok or a class that a status can have", meanings...)
	}
	return all
}

// formFor goes by the declared type where JSON is asked for and the status is not 2xx, since a 404 has a page of its own.
func (r reading) formFor(status int) reply.Form {
	switch {
	case r.form == reply.Text, r.form == reply.Bytes:
		return r.form
	case (r.fields || r.form == reply.JSON) && reply.Succeeded(status):
		return reply.JSON
	}
	return ""
}

// keep fails only for a reply over the limits.
func (r reading) keep(got reply.Reply, secrets *vault.Exchange, limits graph.Limits) (graph.Result, error) {
	body, form, err := got.Read(r.formFor(got.Status), limits.StateBytes)
	if err != nil && !reply.IsMisfit(err) {
		return graph.Result{}, err
	} else if err != nil {
		body, form = got.Body, reply.Bytes
	}
	e := envelope{Status: got.Status, Form: form}
	if form == reply.Bytes {
		e.Type, e.Encoding = got.Header.Get("Content-Type"), got.Header.Get("Content-Encoding")
	}
	if r.headers {
		e.Headers, e.Links, e.Location = got.Headers(), got.Links(), got.Location()
	}
	value, err := asValue(body, form, secrets, limits)
	return graph.Result{Value: value, Reply: secrets.SealJSON(jsonx.Must(e))}, err
}

func asValue(body []byte, form reply.Form, secrets *vault.Exchange, limits graph.Limits) (json.RawMessage, error) {
	switch form {
	case reply.Bytes:
		return jsonx.Must(base64.StdEncoding.EncodeToString(secrets.Seal(body))), nil
	case reply.Text:
		return jsonx.Must(string(secrets.Seal(body))), nil
	}
	if err := jsonx.CheckNesting(body, limits.Nesting); err != nil {
		return nil, &failure.Error{Class: failure.Invalid, Message: "the reply is " + err.Error(), Outcome: failure.MayHaveHappened}
	}
	return secrets.SealJSON(body), nil
}

// answer is what a node's set sees of a call.
type answer struct{ result, response json.RawMessage }

func (a answer) forUndo(without string) json.RawMessage {
	compact, _ := jsonx.Compact(a.result) // gives nil for nil
	if without != "" {
		compact, _ = sjson.DeleteBytes(compact, without) // which fails only for a bad path
	}
	return compact
}

func (r reading) read(kept graph.Result, limits graph.Limits) (a answer, err error) {
	var e envelope
	if kept.Reply != nil {
		if err := json.Unmarshal(kept.Reply, &e); err != nil {
			return a, &failure.Error{Class: failure.Structural, Message: "the record of the reply is damaged", Err: err}
		}
	}
	// Another graph may have made the call under the same business key, or this one before a deploy.
	switch accepted := func(s reply.Statuses) bool { return s.Accepts(e.Status) }; {
	case kept.Reply == nil:
	case !reply.Succeeded(e.Status) && !slices.ContainsFunc(r.statuses, accepted):
		return a, failure.New(failure.Invalid, fmt.Sprintf("the call is on record with the status %d, which was ok for the graph that made it, and is not for this one", e.Status))
	case r.headers && e.Headers == nil:
		return a, failure.New(failure.Invalid, "the call is on record without its reply's headers, which the graph that made it did not read")
	}
	if r.response {
		a.response = e.response()
	}
	want := r.formFor(e.Status)
	asKept := kept.Reply == nil || e.Form == want && e.Encoding == "" || want == "" && e.Form != reply.Bytes
	if a.result = kept.Value; !r.result || asKept {
		return a, nil
	}
	got, err := e.original(kept.Value, want)
	if err != nil {
		return a, err
	}
	body, form, err := got.Read(want, limits.StateBytes)
	if err == nil {
		a.result, err = asValue(body, form, nil, limits) // it was sealed when it was kept
	}
	return a, err
}

// original rebuilds the reply, if the record has all that the wanted form needs.
func (e envelope) original(value json.RawMessage, want reply.Form) (got reply.Reply, err error) {
	got = reply.Reply{Status: e.Status, Header: http.Header{"Content-Type": {e.Type}, "Content-Encoding": {e.Encoding}}}
	var text string
	switch {
	case e.Form == reply.Bytes && json.Unmarshal(value, &got.Body) == nil:
	case e.Form == reply.Text && want == reply.JSON && json.Unmarshal(value, &text) == nil:
		got.Body = []byte(text)
	default:
		err = failure.New(failure.Invalid, fmt.Sprintf("the reply is on record as %s, and cannot be read again with response: %s", e.Form, want))
	}
	return got, err
}

// response has a null status if the record has no reply, as when an operator gave the result.
func (e envelope) response() json.RawMessage {
	orNull := func(value any, known bool) any {
		if !known {
			return nil
		}
		return value
	}
	orEmpty := func(m map[string]string) map[string]string {
		if m == nil {
			return map[string]string{}
		}
		return m
	}
	return jsonx.Must(map[string]any{
		"status": orNull(e.Status, e.Status != 0), "location": orNull(e.Location, e.Location != ""),
		"headers": orEmpty(e.Headers), "links": orEmpty(e.Links),
	})
}
