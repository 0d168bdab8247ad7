package checkpoints

import (
	"context"
	"encoding/json"
	"iter"
	"time"
)

// UnreadSignal is a signal that no job has received yet.
type UnreadSignal struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	ID   string `json:"id"`
	// Data is as it was sent. Nothing in it is hidden, since it belongs to no graph yet.
	Data   json.RawMessage `json:"data"`
	SentAt time.Time       `json:"sent_at"`
	// ExpiresAt is zero until a worker or `cairn serve` has moved the signal from NATS to Redis.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// UnreadSignals yields what `cairn signal list` prints. An empty name or key matches
// every signal. An error, if there is one, comes last.
func (c *Client) UnreadSignals(ctx context.Context, name, key string) iter.Seq2[UnreadSignal, error] {
	return func(yield func(UnreadSignal, error) bool) {
		for s, err := range c.operator.UnreadSignals(ctx, name, key) {
			if !yield(UnreadSignal{Name: s.Name, Key: s.Key, ID: s.ID, Data: s.Data, SentAt: s.SentAt, ExpiresAt: s.ExpiresAt}, err) {
				return
			}
		}
	}
}
