package record

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cairn/cairn/failure"
)

// quickDeadLetter reads a summary that is laid out as Encode writes it, in any format so far.
// A listing reads every entry, and encoding/json would take most of its time. For any other
// text it returns false, so a field that it does not know costs speed and nothing else.
func quickDeadLetter(stored string) (DeadLetter, bool) {
	var d DeadLetter
	c := cursor{rest: stored, ok: utf8.ValidString(stored)}
	d.Format = Format(c.after(`{"format":`).number())
	d.ID = c.after(`,"id":`).text()
	d.Graph = c.after(`,"graph":`).text()
	d.Queue = c.after(`,"queue":`).text()
	d.Generation = c.after(`,"generation":`).number()
	d.Thread = c.after(`,"thread":`).number()
	if c.skip(`,"labels":{`) {
		d.Labels = map[string]string{}
		for more := true; more; more = c.skip(",") {
			key := c.text()
			d.Labels[key] = c.after(":").text()
		}
		c.after("}")
	}
	c.failure(&d.Failure)
	d.Cause = c.after(`,"cause":`).text()
	d.Enqueued = c.after(`,"enqueued_at":`).time()
	d.Died = c.after(`,"died_at":`).time()
	d.Doubted = c.skip(`,"doubted":true`)
	if c.skip(`,"secret":[`) {
		for more := true; more; more = c.skip(",") {
			d.Secret = append(d.Secret, c.text())
		}
		c.after("]")
	}
	d.Undoing = c.skip(`,"undoing":true`)
	d.InputLeftOut = c.skip(`,"input_left_out":true`)
	if c.skip(`,"priority":`) {
		d.Priority = c.text()
	}
	return d, c.ok && c.rest == "}"
}

func (c *cursor) failure(f *failure.Summary) {
	f.Class = failure.Class(c.after(`,"failure":{"class":`).text())
	if c.skip(`,"node":`) {
		f.Node = c.text()
	}
	if c.skip(`,"index":`) {
		f.Index = new(c.number())
	}
	if c.skip(`,"attempts":`) {
		f.Attempts = c.number()
	}
	if c.skip(`,"status":`) {
		f.Status = c.number()
	}
	f.Uncertain = c.skip(`,"uncertain":true`)
	f.Message = c.after(`,"message":`).text()
	c.after("}")
}

// cursor reads compact JSON. Once ok is false, what it returns means nothing.
type cursor struct {
	rest string
	ok   bool
}

func (c *cursor) skip(prefix string) (found bool) {
	c.rest, found = strings.CutPrefix(c.rest, prefix)
	return found
}

func (c *cursor) after(prefix string) *cursor {
	c.ok = c.skip(prefix) && c.ok
	return c
}

func (c *cursor) number() int {
	end := 0
	for end < len(c.rest) && c.rest[end] >= '0' && c.rest[end] <= '9' {
		end++
	}
	n, err := strconv.Atoi(c.rest[:end])
	c.ok = c.ok && err == nil && (end == 1 || c.rest[0] != '0')
	c.rest = c.rest[end:]
	return n
}

// quoted returns a string as it is written, with its quotes.
func (c *cursor) quoted() (raw string, escapes bool) {
	if rest := c.rest; strings.HasPrefix(rest, `"`) {
		for i := 1; i < len(rest) && rest[i] >= ' '; i++ {
			switch rest[i] {
			case '\\':
				i, escapes = i+1, true
			case '"':
				c.rest = rest[i+1:]
				return rest[:i+1], escapes
			}
		}
	}
	c.ok = false
	return `""`, false
}

func (c *cursor) text() string {
	raw, escapes := c.quoted()
	if !escapes {
		return raw[1 : len(raw)-1]
	}
	// Most often only quotes are escaped, as in a message that names a field.
	if strings.Count(raw, `\`) == strings.Count(raw[:len(raw)-1], `\"`) {
		return strings.ReplaceAll(raw[1:len(raw)-1], `\"`, `"`)
	}
	var text string
	c.ok = json.Unmarshal([]byte(raw), &text) == nil && c.ok
	return text
}

func (c *cursor) time() (t time.Time) {
	raw, _ := c.quoted()
	c.ok = t.UnmarshalJSON([]byte(raw)) == nil && c.ok
	return t
}
