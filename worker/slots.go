package worker

import (
	"context"
	"sync"
	"time"

	"github.com/cairn/cairn/internal/wire"
)

// strides are the inverse of the priorities' shares: 25 high jobs to 5 normal ones to 1 low one.
var strides = map[wire.Priority]int64{wire.High: 1, "": 5, wire.Low: 25}

// slots are a queue's, on one worker. Each that comes free goes to the source with a backlog that has had least for its share.
type slots struct {
	mu         sync.Mutex
	size, free int
	sources    []*source
	pass       int64 // that of the source which was served last
}

// source is a lane's messages or its tickets, as they compete for slots.
type source struct {
	slots  *slots
	stride int64
	served chan struct{}

	// These are under the slots' lock. While the source wants slots, those that it is given gather in held.
	wants bool
	held  int
	pass  int64
}

func newSlots(size int) *slots { return &slots{size: size, free: size} }

func (s *slots) source(p wire.Priority) *source {
	s.mu.Lock()
	defer s.mu.Unlock()
	src := &source{slots: s, stride: strides[p], served: make(chan struct{}, 1)}
	s.sources = append(s.sources, src)
	return src
}

func (s *slots) release(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += n
	s.deal()
}

// deal needs the lock.
func (s *slots) deal() {
	for ; s.free > 0; s.free-- {
		var next *source
		for _, src := range s.sources {
			if src.wants && (next == nil || src.pass+src.stride < next.pass+next.stride) {
				next = src
			}
		}
		if next == nil {
			return
		}
		next.charge()
		if next.held++; next.held == 1 || next.held == s.size/gatherShare {
			select {
			case next.served <- struct{}{}:
			default:
			}
		}
	}
}

func (src *source) charge() {
	src.pass += src.stride
	src.slots.pass = max(src.slots.pass, src.pass-src.stride)
}

// state returns the slots that nobody wants, and whether any source is waiting for more.
func (s *slots) state() (free int, contested bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range s.sources {
		contested = contested || src.wants
	}
	return s.free, contested
}

// want has slots gather for the source until rest is called, and takes those that have, up to a number, if there are enough.
func (src *source) want(least, most int) (taken, left int) {
	s := src.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if !src.wants {
		src.wants, src.pass = true, max(src.pass, s.pass) // it has saved nothing up while it rested
		s.deal()
	}
	if src.held < least {
		return 0, src.held
	}
	taken = min(src.held, most)
	src.held -= taken
	return taken, src.held
}

// rest says that the source has no backlog, and gives up what has gathered.
func (src *source) rest() {
	s := src.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	src.wants, s.free, src.pass, src.held = false, s.free+src.held, src.pass-int64(src.held)*src.stride, 0
	s.deal()
}

// giveBack returns slots that the source took and found no job for.
func (src *source) giveBack(n int) {
	s := src.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free, src.pass = s.free+n, src.pass-int64(n)*src.stride
	s.deal()
}

// reserve waits for one slot, and takes all that have gathered, up to a number. It returns 0 once ctx has ended.
// Behind a backlog, it waits a moment for a share of the slots, since jobs that begin together share their round trips.
func (src *source) reserve(ctx context.Context, most int, backlog bool) int {
	least := 1
	if backlog {
		least = max(min(src.slots.size/gatherShare, most), 1)
	}
	var patience <-chan time.Time
	for {
		if n, gathered := src.want(least, most); n > 0 {
			return n
		} else if gathered > 0 && patience == nil {
			patience = time.After(gatherFor)
		}
		select {
		case <-src.served:
		case <-patience:
			least = 1
		case <-ctx.Done():
			return 0
		}
	}
}

// await takes one slot for a job that has come without, and reports whether it got one before ctx ended or a time passed.
func (src *source) await(ctx context.Context, patience time.Duration) bool {
	s := src.slots
	s.mu.Lock()
	spare, wanted := s.free > 0, src.wants
	if spare {
		s.free--
	}
	s.mu.Unlock()
	if spare {
		return true
	} else if !wanted {
		defer src.rest()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return src.reserve(ctx, 1, false) == 1
}
