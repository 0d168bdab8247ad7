package serve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/internal/wire"
)

const (
	// bodyLimit leaves room for an input of NATS's default max_payload, even when indented.
	bodyLimit    = 2 << 20
	defaultItems = 100
	maxItems     = 10_000
)

// call is one admitted request.
type call struct {
	ctx     context.Context
	w       http.ResponseWriter
	request *http.Request
	role    role
	query   url.Values
}

func (c *call) parseQuery(known []string) (err error) {
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return badRequest("the query is not percent-encoded properly: %v", err)
	}
	for name, values := range c.query {
		switch {
		case !slices.Contains(known, name):
			return badRequest("unknown parameter %.60q; this route takes: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(values) > 1 && name != "label":
			return badRequest("the parameter %q is given more than once", name)
		case values[0] == "": // often an unset variable, which must not widen what is chosen
			return badRequest("the parameter %q is empty", name)
		}
	}
	return nil
}

// id is in the query and never in the path, where clients and proxies would rewrite "..", "//" and "%2F".
func (c *call) id() (string, error) {
	id := c.query.Get("id")
	if err := wire.CheckID(id); err != nil {
		return "", badRequest("?id=: %v", err)
	}
	return id, nil
}

// checkName refuses a bad graph or queue name before it reaches a subject or a key.
func checkName(what, name string) error {
	if err := wire.CheckName(what, name); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

// by names the caller in a job's history. A token is shared, so the name is the caller's own word.
func (c *call) by() string {
	address, _, _ := net.SplitHostPort(c.request.RemoteAddr)
	who := "a producer"
	if c.role == operatorRole {
		who = operator.Anonymous
		if name, err := url.PathUnescape(c.request.Header.Get("Cairn-Operator")); err == nil && wire.CheckID(name) == nil {
			who = name
		}
	}
	return who + " (HTTP, " + address + ")"
}

// decode reads the body into a struct, and refuses fields that it lacks.
func (c *call) decode(into any) error { return c.decodeUpTo(bodyLimit, into) }

func (c *call) decodeUpTo(limit int, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.request.Body, int64(limit)))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", limit)
	} else if err != nil {
		return badRequest("reading the body: %v", err)
	} else if err := jsonx.DecodeRequest(body, into); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func (c *call) reply(status int, body any) error {
	writeJSON(c.w, status, body)
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	renewWriteLimit(w)
	w.WriteHeader(status)
	_, _ = w.Write(append(jsonx.Must(body), '\n')) // a caller that has gone cannot be told
}

// renewWriteLimit starts the clock at the write, since a wait or a replay outlasts the server's own.
func renewWriteLimit(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeLimit)) // on a closed connection the write fails too
}

// listing is the start of a list. More says that the limit cut it short.
type listing[T any] struct {
	Items []T  `json:"items"`
	More  bool `json:"more"`
}

// replyList answers with as many items as ?limit= asks for.
func replyList[T any](c *call, items iter.Seq2[T, error]) error {
	list, err := takeList(c, items)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, list)
}

func (c *call) limit() (int, error) {
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), strconv.Itoa(defaultItems)))
	if err != nil || limit < 1 || limit > maxItems {
		return 0, badRequest("limit is %.20q; use 1 to %d", c.query.Get("limit"), maxItems)
	}
	return limit, nil
}

// replyFirst is replyList for a list that read gives whole, or with at least one item more than the limit.
func replyFirst[T any](c *call, read func(most int) ([]T, error)) error {
	limit, err := c.limit()
	if err != nil {
		return err
	}
	items, err := read(limit + 1)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, listing[T]{Items: items[:min(len(items), limit)], More: len(items) > limit})
}

func takeList[T any](c *call, items iter.Seq2[T, error]) (listing[T], error) {
	list := listing[T]{Items: []T{}}
	limit, err := c.limit()
	if err != nil {
		return list, err
	}
	for item, err := range items {
		if err != nil {
			return list, err
		}
		if list.More = len(list.Items) == limit; list.More {
			break
		}
		list.Items = append(list.Items, item)
	}
	return list, nil
}

// replyAll answers with a whole list.
func replyAll[T any](c *call, items []T, err error) error {
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, listing[T]{Items: append([]T{}, items...)})
}
