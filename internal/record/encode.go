package record

import (
	"maps"
	"slices"
	"strconv"

	"github.com/cairn/cairn/events"
	"github.com/cairn/cairn/internal/jsonx"
)

// Every step encodes a cursor and an event, and every call its effect twice. These encoders give what encoding/json
// gives, in a fraction of the time, and tests hold them to it field by field.

// AppendEvent appends e as JSON.
func AppendEvent(buffer []byte, e events.Event) []byte {
	m := jsonx.Begin(buffer).Text("kind", string(e.Kind)).Time("at", e.At).Text("id", e.Job).Text("graph", e.Graph).
		Text("node", e.Node).Int("attempt", int64(e.Attempt)).Text("class", string(e.Class)).
		Int("wait_ns", int64(e.Wait)).Int("took_ns", int64(e.Took)).
		Text("status", e.Status).Text("message", e.Message).Text("by", e.By)
	if len(e.Data) > 0 {
		m = m.Raw("data", jsonx.Must(e.Data))
	}
	return m.End()
}

func (e *Effect) encode() []byte {
	m := jsonx.Begin(make([]byte, 0, 352+len(e.Result)+len(e.Reply)))
	for _, always := range [...][2]string{{"id", e.ID}, {"name", e.Name}, {"node", e.Node}, {"path", e.Path}, {"mode", string(e.Mode)}, {"state", string(e.State)}} {
		m = jsonx.AppendString(m.Key(always[0]), always[1])
	}
	m = m.Raw("result", e.Result).Raw("reply", e.Reply).Flag("secret", e.Secret).Text("input", e.Input).Int("rekeyed", int64(e.Rekeyed)).
		Flag("by_operator", e.ByOperator).Flag("skipped", e.Skipped).Flag("borrowed", e.Borrowed).
		Flag("undoing", e.Undoing).Int("spent", int64(e.Spent)).Text("child", e.Child).
		Flag("erased", e.Erased).Int("dropped", int64(e.Dropped)).
		Text("token", e.Token).Time("first", e.First).Time("deadline", e.Deadline).Int("lifetime", int64(e.Lifetime)).
		Text("request", e.Request).Text("held", string(e.Held)).Text("arguments", e.Arguments).Flag("declined", e.Declined).Int("changes", int64(e.Changes))
	if e.Refusal != nil {
		m = m.Raw("refusal", jsonx.Must(e.Refusal))
	}
	if m = m.Text("attempt", e.Attempt); e.Offer != nil {
		m = m.Raw("offer", jsonx.Must(e.Offer))
	}
	if e.Resume != nil {
		m = m.Raw("resume", jsonx.Must(e.Resume))
	}
	return m.Flag("repeatable", e.Repeatable).Text("shared", e.Shared).Text("job", e.Job).Int("keep", int64(e.Keep)).End()
}

func (c *Cursor) encode() []byte {
	m := jsonx.Begin(make([]byte, 0, 128)).Int("version", int64(c.Version)).Int("thread", int64(c.Thread)).Int("step", int64(c.Step))
	m = addCounts(addDue(addDue(m, "due", c.Due), "joins", c.Joins), "visits", c.Visits)
	if len(c.Ends) > 0 {
		m = m.Raw("ends", jsonx.Must(c.Ends))
	}
	m = addCounts(m.Text("outline", c.Outline), "moved", c.Moved)
	if len(c.Lacks) > 0 {
		m = m.Raw("lacks", jsonx.Must(c.Lacks))
	}
	if len(c.Excused) > 0 {
		m = m.Raw("excused", jsonx.Must(c.Excused))
	}
	m = m.Flag("routing", c.Routing).Flag("caught", c.Caught).Flag("base", c.Base).
		Int("log_from", int64(c.LogFrom)).Int("log_to", int64(c.LogTo)).
		Int("fresh_starts", int64(c.FreshStarts)).Int("restarts", int64(c.Restarts)).
		Int("replays", int64(c.Replays)).Int("steps_before", int64(c.StepsBefore))
	return addCounts(m, "visits_before", c.VisitsBefore).End()
}

func addDue(m jsonx.Members, key string, list []Due) jsonx.Members {
	if len(list) == 0 {
		return m
	}
	m = append(m.Key(key), '[')
	for _, d := range list {
		m = jsonx.Begin(m).Text("id", d.ID).Text("name", d.Name).Int("visit", int64(d.Visit))
		if d.Error != nil {
			m = m.Raw("error", jsonx.Must(d.Error))
		}
		if d.Choice != nil {
			m = m.Raw("choice", jsonx.Must(d.Choice))
		}
		m = append(m.End(), ',')
	}
	m[len(m)-1] = ']'
	return m
}

func addCounts(m jsonx.Members, key string, counts map[string]int) jsonx.Members {
	if len(counts) == 0 {
		return m
	}
	names := slices.AppendSeq(make([]string, 0, 8), maps.Keys(counts))
	slices.Sort(names)
	m = jsonx.Begin(m.Key(key))
	for _, name := range names {
		m = append(jsonx.AppendString(m, name), ':')
		m = append(strconv.AppendInt(m, int64(counts[name]), 10), ',')
	}
	m[len(m)-1] = '}'
	return m
}
