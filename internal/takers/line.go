package takers

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/store"
)

const (
	// lookEvery is how often waiting takers look, in case a notice was lost.
	lookEvery = time.Second
	// page is the fewest offers that one look reads ahead, and longestPage the most that it reads to get past those that are too large.
	page, longestPage = 32, 2048
	keepLine          = 10 * time.Second
)

type lineKey struct {
	name string
	door store.Door
}

// line is the takers that wait for one name at one door of this process. They share their looks into Redis, and no two try for the same offer.
type line struct {
	lineKey
	service *Service
	notices *nats.Subscription // nil if the connection is closed
	// wake lets one waiting taker go on, and looking is the lock on what follows it.
	wake, looking chan struct{}

	ahead    []store.OfferRef
	nextLook time.Time
	tooLarge *store.OfferRef

	// These two are under the service's lock.
	takers int
	left   time.Time
}

func (s *Service) join(key lineKey) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lines[key]
	if l == nil {
		l = &line{lineKey: key, service: s, wake: make(chan struct{}, 1), looking: make(chan struct{}, 1)}
		l.notices, _ = s.client.Conn.Subscribe(s.client.Namespace.TaskNotice(key.name), func(*nats.Msg) { l.wakeOne() })
		s.lines[key] = l
	}
	l.takers++
	return l
}

func (s *Service) leave(l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.takers, l.left = l.takers-1, time.Now()
}

// dropLines drops those that no taker has used for a time.
func (s *Service) dropLines(idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, l := range s.lines {
		if l.takers == 0 && time.Since(l.left) >= idle {
			_ = l.notices.Unsubscribe() // fails only on a closed connection
			delete(s.lines, key)
		}
	}
}

func (l *line) wakeOne() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// await reports false if there is no time left to wait.
func (l *line) await(ctx context.Context, left time.Duration) bool {
	if left <= 0 {
		return false
	}
	var next time.Duration
	l.locked(ctx, func() { next = time.Until(l.nextLook) })
	timer := time.NewTimer(min(left, next))
	defer timer.Stop()
	select {
	case <-l.wake:
		l.locked(context.WithoutCancel(ctx), func() { l.nextLook = time.Time{} })
	case <-timer.C:
	case <-ctx.Done():
	}
	return true
}

func (l *line) locked(ctx context.Context, work func()) {
	select {
	case l.looking <- struct{}{}:
		defer func() { <-l.looking }()
		work()
	case <-ctx.Done():
	}
}

// room is the bytes of one reply.
func (l *line) room() int {
	if l.door == store.NATS {
		return l.service.client.ReplyRoom()
	}
	return replyBytes
}

// largestInput is what a message can hold whatever the task's progress.
func (l *line) largestInput() int { return l.room() - ProgressBytes - itemBytes }

// pick returns the oldest offers that no other taker of the line has been given. fresh says that an earlier look is too old for this taker.
func (l *line) pick(ctx context.Context, most int, fresh bool) (picked []store.OfferRef, err error) {
	l.locked(ctx, func() {
		if fresh && len(l.ahead) == 0 || !time.Now().Before(l.nextLook) {
			err = l.look(ctx, max(most, page))
		}
		for room := l.room(); len(l.ahead) > 0 && len(picked) < most; l.ahead = l.ahead[1:] {
			if room -= l.ahead[0].Size + itemBytes; room < 0 && len(picked) > 0 {
				break
			}
			picked = append(picked, l.ahead[0])
		}
		if len(l.ahead) > 0 {
			l.wakeOne()
		}
	})
	return picked, err
}

func (l *line) look(ctx context.Context, count int) error {
	ctx, cancel := context.WithTimeout(ctx, workLimit)
	defer cancel()
	db := l.service.client.Store
	_ = db.NoteTaker(ctx, l.name) // only operators read it
	refs, now, err := db.ReadyOffers(ctx, l.name, count)
	whole := len(refs) < count
	refs, l.tooLarge = refs[:min(count, len(refs))], nil // past that, some shard's earlier ones may be missing
	soon := lookEvery
	if held := slices.IndexFunc(refs, func(r store.OfferRef) bool { return r.At.After(now) }); held >= 0 {
		refs, soon, whole = refs[:held], min(soon, refs[held].At.Sub(now)), true
	}
	l.nextLook, l.ahead = time.Now().Add(soon), slices.DeleteFunc(refs, func(r store.OfferRef) bool {
		large := l.door == store.NATS && r.Size > l.largestInput()
		if large && l.tooLarge == nil {
			l.tooLarge = &r
		}
		return large
	})
	if len(l.ahead) == 0 && !whole && err == nil && count < longestPage {
		return l.look(ctx, 4*count)
	}
	return err
}

// oversize is the refusal for a taker that has got nothing while a task waits that is too large for its door, or nil.
func (l *line) oversize() (err error) {
	l.locked(context.Background(), func() {
		if r := l.tooLarge; r != nil {
			err = refuse(http.StatusRequestEntityTooLarge, "the task of job %q has an input of %d bytes, and the NATS server's max_payload leaves room for %d; it waits for a taker over HTTP",
				r.Job, r.Size, l.largestInput())
		}
	})
	return err
}
