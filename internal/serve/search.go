package serve

import (
	"net/http"
	"time"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/operator"
	"github.com/cairn/cairn/jobs"
)

// foundJobs is one page of a search.
type foundJobs struct {
	listing[operator.Found]
	Next       string `json:"next,omitempty"` // for ?after=
	Unsearched string `json:"unsearched,omitempty"`
}

func (s *Server) list(c *call) (err error) {
	q := operator.Query{
		Status: jobs.Status(c.query.Get("status")), Graph: c.query.Get("graph"), Queue: c.query.Get("queue"),
		Search: c.query.Get("search"), After: c.query.Get("after"), Asking: c.query.Get("asking") == "true", Unfetched: true,
	}
	if asking := c.query.Get("asking"); asking != "" && asking != "true" {
		return badRequest("asking is %.20q; use true, or leave it out", asking)
	}
	if q.Labels, err = c.labels(); err != nil {
		return err
	} else if q.Since, err = c.time("since"); err != nil {
		return err
	} else if q.Until, err = c.time("until"); err != nil {
		return err
	}
	var page foundJobs
	if page.listing, err = takeList(c, s.operator.Find(c.ctx, q)); err != nil {
		return err
	} else if page.More {
		page.Next = page.Items[len(page.Items)-1].Cursor
	} else {
		page.Unsearched = s.operator.Unsearched(c.ctx, q)
	}
	return c.reply(http.StatusOK, page)
}

func (c *call) labels() (map[string]string, error) {
	labels, err := label.Parse(c.query["label"]...)
	if err != nil {
		return nil, badRequest("?label=: %v", err)
	}
	return labels, nil
}

func (c *call) time(name string) (t time.Time, err error) {
	if text := c.query.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
		return t, badRequest("%v", jsonx.BadTime(text))
	}
	return t, nil
}
