package serve

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/jobs"
)

// identifier is a key or an id. Many a business has numbers for those, whose digits are kept.
type identifier string

func (i *identifier) UnmarshalJSON(data []byte) error {
	switch v := gjson.ParseBytes(data); {
	case v.Type == gjson.Number:
		*i = identifier(v.Raw)
	case v.Type == gjson.String && v.Str != "":
		*i = identifier(v.Str)
	default:
		return errors.New("a signal's key and id must each be a number, or text that is not empty")
	}
	return nil
}

func (s *Server) sendSignal(c *call) error {
	var request struct {
		Name string          `json:"name"`
		Key  identifier      `json:"key"`
		Data json.RawMessage `json:"data"`
		ID   identifier      `json:"id"`
	}
	if err := c.decode(&request); err != nil {
		return err
	}
	id, err := s.producer.Signal(c.ctx, jobs.Signal{Name: request.Name, Key: string(request.Key), Data: request.Data, ID: string(request.ID)})
	if err != nil {
		return err
	}
	return c.reply(http.StatusAccepted, accepted{id})
}

func (s *Server) listSignals(c *call) error {
	return replyList(c, s.operator.UnreadSignals(c.ctx, c.query.Get("name"), c.query.Get("key")))
}
