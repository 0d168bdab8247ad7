package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// watchedFor is how long a roster is taken to be whole after someone has checked it.
	watchedFor = 3 * time.Second
	// floorField of the roster has the workers' SyncReplicas, which operators' writes keep to as well.
	floorField = "floor"
)

// rollCall is what a primary says once it has waited for its replicas.
type rollCall struct {
	replication
	stored    map[string]string // the roster
	floor     int
	watched   bool
	confirmed int
}

// roll sends a pipeline with a wait at its end.
func (p *primary) roll(ctx context.Context, pipe redis.Pipeliner) (r rollCall, err error) {
	p.mu.Lock()
	expected := p.expected
	p.mu.Unlock()
	var stamp, wait *redis.Cmd
	if expected > 0 {
		stamp, wait = p.stamp(ctx, pipe), pipe.Do(ctx, "WAIT", expected, waitFor.Milliseconds())
	}
	reply, stored, watched := pipe.Info(ctx, "replication"), pipe.HGetAll(ctx, p.prefix+"replicas"), pipe.Exists(ctx, p.prefix+"watched")
	_, _ = pipe.Exec(ctx) // each command has its own error
	info, err := ReadInfo(reply)
	r = rollCall{replication: info.replication(), stored: stored.Val(), floor: int(Info(stored.Val()).Number(floorField)), watched: watched.Val() == 1}
	delete(r.stored, floorField)
	switch {
	case err != nil || stored.Err() != nil:
		return r, cmp.Or(err, stored.Err())
	case info["role"] == "slave":
		return r, errors.New("the server is a replica")
	case wait == nil:
		return r, nil
	case unknownCommand(wait.Err()): // the doctor says so
		return rollCall{replication: replication{id: r.id, alone: true}, floor: r.floor}, nil
	}
	r.confirmed, err = wait.Int()
	return r, cmp.Or(stamp.Err(), err)
}

// Floor returns the SyncReplicas of the worker that started last, or 0 if Redis does not say.
func (s *Store) Floor(ctx context.Context) int {
	floor, _ := s.client.HGet(ctx, s.prefixes[0]+"replicas", floorField).Int()
	return floor
}

// stamp writes something, even to a full server. WAIT covers only its own connection's
// writes, but replication is in order, so this one brings all earlier ones with it.
func (p *primary) stamp(ctx context.Context, pipe redis.Pipeliner) *redis.Cmd {
	return stampScript.overdraft.Eval(ctx, pipe, []string{p.prefix + "sync"}, time.Second.Milliseconds())
}

// judge returns why a write at an offset does not count yet, or nil. It stores what it learns of the replicas.
func (p *primary) judge(ctx context.Context, client redis.UniversalClient, r rollCall, offset int64) (pending, err error) {
	members := readRoster(r.stored, func(id string) bool {
		// A roster also comes along with a reshard or a promotion. Only a sentinel's client can ask each replica which it was.
		return id == r.id || p.store.cluster == nil && (id != r.parent || ofSentinel(client))
	})
	if own := (rosterEntry{r.id, leads}); ofSentinel(client) && !r.alone && !slices.Contains(slices.Collect(maps.Values(members)), own) {
		// In a failover, the sentinels name another server than the one that this connection reaches.
		if addr := redial(ctx, client); addr != "" && slices.Contains([]fate{itself, locked}, p.ask(ctx, client, addr, own, r.replication)) {
			members[addr] = own
		}
	}
	l := p.look(r, members.awaited(r.replication, offset, r.confirmed))
	pending = p.strikeOff(ctx, client, members, r.replication, l)

	o, floor, pipe := p.store.options, r.floor, client.Pipeline()
	if o.SetsFloor {
		// The worker that started last decides.
		if floor = o.SyncReplicas; floor != r.floor && (l.first || r.floor == 0) {
			change := []any{0, floorField, floor}
			if floor == 0 {
				change = []any{1, floorField}
			}
			fieldsScript.overdraft.Eval(ctx, pipe, []string{p.prefix + "replicas"}, change...)
		}
	}
	if batch := members.changes(r.stored); batch != nil {
		fieldsScript.overdraft.Eval(ctx, pipe, []string{p.prefix + "replicas"}, batch...)
	}
	if l.vouch {
		stampScript.overdraft.Eval(ctx, pipe, []string{p.prefix + "watched"}, watchedFor.Milliseconds())
	}
	_, err = pipe.Exec(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.looked = time.Now() // the time spent asking is no break
	if p.expected = max(members.inSync(r.replication), floor); r.alone && len(members) == 0 && floor == 0 {
		p.aloneUntil = time.Now().Add(aloneFor)
	}
	switch {
	case pending != nil:
		pending = awaitError{pending}
	case r.confirmed < floor:
		pending = fmt.Errorf("%d of %d replicas confirmed it, the number that workers' --sync-replicas asks for", r.confirmed, floor)
	case !l.trusted:
		pending = awaitError{errors.New("a failover may be under way")}
	}
	return pending, err
}

// strikeOff gives up on the awaited replicas that have had their time, and returns why it waits for the rest, or nil.
func (p *primary) strikeOff(ctx context.Context, client redis.UniversalClient, members roster, now replication, l look) (pending error) {
	fates := map[string]*fate{}
	var asking sync.WaitGroup
	for addr, waited := range l.waited {
		e, f := members[addr], new(silent)
		if e.behind == leads && members.inSync(now) > 0 { // Sentinel would promote that one
			if waited >= promotionPatience {
				delete(members, addr)
			}
			continue
		}
		fates[addr] = f
		if _, online := now.online[addr]; !online || waited >= silencePatience {
			asking.Go(func() { *f = p.ask(ctx, client, addr, e, now) })
		}
	}
	asking.Wait()
	for addr, f := range fates {
		e, waited := members[addr], l.waited[addr]
		if *f == silent {
			waited = l.unheard[addr] // Sentinel drops a server's connections as it changes its role, so one failure means nothing
		} else {
			p.heard(addr)
		}
		_, online := now.online[addr]
		switch waits := ctx.Err() != nil || waited < f.patience(addr, e, now); {
		case waits && e.behind == leads:
			pending = fmt.Errorf("the old primary at %s is no replica yet, and another failover would promote it", addr)
		case waits && *f == promoted:
			pending = fmt.Errorf("the replica at %s has been promoted, and this client still reaches the old primary", addr)
		case waits:
			pending = fmt.Errorf("the replica at %s does not confirm it", addr)
		default:
			if delete(members, addr); online {
				members[addr] = rosterEntry{now.id, now.offset + 1}
			}
			if report := p.store.options.OnReplicaLost; report != nil && e.primary == now.id {
				report(addr)
			}
		}
	}
	return pending
}

// look is what a roll call means, in the light of this process's earlier ones.
type look struct {
	first bool
	// waited has how long each replica has been awaited without a break, and unheard how much of that followed its last answer.
	waited, unheard map[string]time.Duration
	// trusted says that no replica can have come and gone unseen just now. vouch says to tell other processes so.
	trusted, vouch bool
}

func (p *primary) look(r rollCall, awaited []string) look {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, before := time.Now(), p.awaited
	l := look{first: p.looked.IsZero(), waited: map[string]time.Duration{}, unheard: map[string]time.Duration{}}
	if now.Sub(p.looked) > watchedFor {
		before, p.trustedFrom = nil, now.Add(probation)
	}
	// A cluster's planned failover stops the old primary's writes first.
	unfailing := r.alone || p.store.cluster != nil
	if r.watched || unfailing {
		p.trustedFrom = now
	}
	p.looked, p.awaited, l.trusted = now, map[string]vigil{}, !now.Before(p.trustedFrom)
	if l.vouch = l.trusted && !unfailing && now.Sub(p.vouched) > watchedFor/4; l.vouch {
		p.vouched = now
	}
	for _, addr := range awaited {
		v := cmp.Or(before[addr], vigil{now, now})
		p.awaited[addr], l.waited[addr], l.unheard[addr] = v, now.Sub(v.began), now.Sub(v.heard)
	}
	return l
}

// vigil is an unbroken wait for a replica.
type vigil struct{ began, heard time.Time }

func (p *primary) heard(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if v, awaited := p.awaited[addr]; awaited {
		p.awaited[addr] = vigil{v.began, time.Now()}
	}
}
