package worker

import "sync"

// claimOrder makes messages with the same id claim in the order of their
// arrival, so that the first input wins.
type claimOrder struct {
	mu   sync.Mutex
	last map[string]*turn
}

type turn struct {
	order    *claimOrder
	id       string
	previous *turn
	over     sync.WaitGroup
}

func (o *claimOrder) join(t *turn, id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == nil {
		o.last = map[string]*turn{}
	}
	t.order, t.id, t.previous = o, id, o.last[id]
	t.over.Add(1)
	o.last[id] = t
}

func (t *turn) wait() {
	if t.previous != nil {
		t.previous.over.Wait()
		t.previous = nil
	}
}

func (t *turn) leave() {
	t.over.Done()
	t.order.mu.Lock()
	defer t.order.mu.Unlock()
	if t.order.last[t.id] == t {
		delete(t.order.last, t.id)
	}
}
