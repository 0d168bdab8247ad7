package operator

import (
	"cmp"
	"context"
	"iter"

	"github.com/cairn/cairn/internal/store"
)

// UnreadSignals yields the signals that no job has taken: those in the mailboxes, and then those that are still in the stream.
// name and key, unless empty, pick some.
func (c *Client) UnreadSignals(ctx context.Context, name, key string) iter.Seq2[store.Unread, error] {
	return func(yield func(store.Unread, error) bool) {
		seen := map[[3]string]bool{}
		give := func(u store.Unread, err error) bool {
			if err != nil {
				yield(u, err)
				return false
			}
			id := [3]string{u.Name, u.Key, u.ID}
			if seen[id] || cmp.Or(name, u.Name) != u.Name || cmp.Or(key, u.Key) != u.Key {
				return true
			}
			seen[id] = true
			return yield(u, nil)
		}
		stored := func() bool {
			for u, err := range c.Store.UnreadSignals(ctx, key) {
				if !give(u, err) {
					return false
				}
			}
			return true
		}
		if !stored() {
			return
		}
		for s, err := range c.StreamedSignals(ctx) {
			if !give(store.Unread{Signal: s}, err) {
				return
			}
		}
		stored() // for those that have left the stream meanwhile
	}
}
