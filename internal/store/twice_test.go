package store

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/jobs"
)

// useEveryScript takes a job through every change, and checks each answer.
func useEveryScript(f fixture) {
	t, ctx := f.t, f.t.Context()
	const id = "a {job}"
	first := f.claim(delivery(id, 0), Claimed).Lease
	f.ok(first.MarkAlone(ctx))
	if found, err := f.Sweep(ctx, "q", 0, false, 0); err != nil || f.job(id).Status != jobs.Queued {
		t.Fatalf("the sweep found %v (%v), and did not queue the job", found, err)
	}
	taken := f.takeOver(id)
	if j := taken.Job; j.Crashes != 1 || j.CrashesAlone != 1 {
		t.Errorf("%d crashes and %d alone; want one of each", j.Crashes, j.CrashesAlone)
	}
	f.ok(first.ClearCrash(ctx))
	if j := f.job(id); j.Crashes != 0 || j.CrashesAlone != 0 {
		t.Errorf("%d crashes and %d alone after ClearCrash", j.Crashes, j.CrashesAlone)
	}

	packed := f.claim(delivery("packed", time.Hour), Claimed).Lease // which a repeated create has unpacked
	f.ok(f.client.HSet(ctx, packed.keys[0], packed.token+"0", firstEntry(new(delivery("packed", 0)), &Meta{})).Err())
	packed.packed.Store(true)
	f.ok(packed.Commit(ctx, put("a", "1")))
	f.ok(f.NoteDead(ctx, 1, record.DeadLetter{Died: time.Unix(1, 0)}))

	lease := taken.Lease
	f.ok(lease.Commit(ctx, put("effect", "intent")))
	f.ok(lease.SwapEffect(ctx, "effect", []byte("intent"), []byte("outcome")))
	if now, err := lease.SwapShared(ctx, "key", nil, []byte("mine"), time.Hour); string(now) != "mine" {
		t.Errorf("the business key holds %q (%v)", now, err)
	}
	f.ok(f.Renew(ctx, []*Lease{lease})[lease])
	if status, _, err := lease.Release(ctx, Release{Status: jobs.Paused}); status != jobs.Paused {
		t.Fatalf("released as %q (%v)", status, err)
	}
	f.claim(delivery(id, time.Hour), Parked)

	_, err := f.Amend(ctx, Amendment{ID: id, Move: Resume, Batch: put("answer", "1")})
	f.ok(err)
	last := f.claim(delivery(id, time.Hour), Claimed)
	if j := last.Job; j.Generation != 1 || string(j.Records["effect"]) != "outcome" {
		t.Errorf("generation %d, records %q", j.Generation, j.Records)
	}
	_, _, err = f.NoteIgnored(ctx, id, time.Now())
	f.ok(err)
	_, err = last.Lease.Finish(ctx, succeeded(), time.Hour)
	f.ok(err)
	_, _, err = f.NoteIgnored(ctx, id, time.Now())
	if f.ok(err); len(f.job(id).Describe().History) != 2 {
		t.Errorf("the history is %v; want an event from before the finish, and one from after", f.job(id).Describe().History)
	}
	f.claim(delivery(id, time.Hour), Finished)

	_, _, err = f.claim(delivery("dead", time.Hour), Claimed).Lease.Release(ctx, Release{Status: jobs.Dead})
	f.ok(err)
	if noted, err := f.NoteEntry(ctx, f.job("dead"), 7); !noted || f.job("dead").Entry != 7 {
		t.Errorf("the entry is %d (%v); want 7", f.job("dead").Entry, err)
	}
	_, err = f.Announce(ctx, Presence{ID: "worker"}, nil, time.Hour)
	f.ok(err)
	f.ok(f.NoteWake(ctx, "dead", 7))
	_, err = f.TakeTurn(ctx, "chore", time.Hour)
	f.ok(err)

	labelled := delivery("labelled", time.Hour)
	labelled.Labels = map[string]string{"a": "1"}
	lease = f.claim(labelled, Claimed).Lease
	f.ok(lease.Commit(ctx, record.Batch{Put: []record.Record{record.Labelled(map[string]string{"b": "2"})}}))
	_, err = lease.Finish(ctx, f.job("labelled").Succeeded(nil, &record.Cursor{}, nil, time.Now()), time.Hour)
	f.ok(err)
	f.ok(f.Erase(ctx, f.job("labelled"), "test", time.Now()))
	f.ok(f.reindex(ctx, shelf{prefix: f.prefix("labelled"), queue: "q"}))

	rollout, err := f.StartRollout(ctx, "r", []record.Batch{put("a", "1")})
	f.ok(err)
	f.ok(rollout.Rest(ctx, put("a", "2"), 0))
	rollout, err = f.TakeRollout(ctx, "r")
	f.ok(err)
	f.ok(f.StopRollout(ctx, "r", "someone"))
	if by, err := rollout.Save(ctx, put("a", "3")); by != "someone" {
		t.Errorf("the rollout was stopped by %q (%v)", by, err)
	}
	f.ok(rollout.End(ctx, put("a", "4"), time.Hour))

	wait := record.NewSignalWait(id, "/0:a#1", graph.Wait{Signals: []string{"s"}, Key: "k"}, time.Now())
	for range 2 { // the first puts it in line, and the second finds its signal
		wait.Signal, _, err = f.TakeSignal(ctx, id, wait, false)
		f.ok(err)
		if _, err := f.PutSignal(ctx, graph.Signal{Name: "s", Key: "k", ID: "1", SentAt: time.Now()}, MailLimits{}.WithDefaults()); !errors.Is(err, ErrDuplicate) {
			f.ok(err)
		}
	}
	_, err = f.WithdrawWait(ctx, wait)
	if f.ok(err); wait.Signal == nil {
		t.Error("the wait got no signal")
	}

	useTickets(f)
	useOffers(f)
	read, _ := f.ReadSchedule(ctx, "g/tick")
	read.State, err = schedule.New(schedule.Spec{Name: "g/tick", Graph: "g", Every: time.Second}.WithDefaults(), time.Unix(0, 0))
	f.ok(errors.Join(err, f.SwapSchedule(ctx, read)))
	_, _, err = f.DueSchedules(ctx, 10, time.Hour)
	f.ok(err)

	_, err = f.Amend(ctx, Amendment{ID: "unseen", Generation: AnyGeneration, Move: Cancel, Create: &Job{}})
	if f.ok(err); f.claim(delivery("unseen", time.Hour), Claimed).Job.Status != jobs.Cancelled {
		t.Error("a job that was cancelled unseen may run")
	}
}

func useOffers(f fixture) {
	t, ctx := f.t, f.t.Context()
	lease, e := f.claim(delivery("tasked", time.Hour), Claimed).Lease, &record.Effect{ID: "e", Offer: &record.Offer{ID: "OFFER", Name: "scan"}}
	ref := RefOf("tasked", e)
	f.ok(lease.Commit(ctx, record.Batch{Put: []record.Record{e.Record()}}))
	f.ok(lease.PutOffer(ctx, e, record.Terms{}, []byte("1")))
	for _, kind := range []record.EndKind{Unstarted, record.EndResult} {
		if o, err := f.TakeOffer(ctx, ref, string(kind), HTTP, false); err != nil || o.Verdict != OfferTaken {
			t.Fatalf("the take gave %+v (%v)", o, err)
		} else if kind != Unstarted {
			_, err = f.BeatOffer(ctx, ref, string(kind), HTTP, []byte("2"))
			f.ok(err)
		}
		_, err := f.FinishOffer(ctx, ref, string(kind), kind, []byte("3"), nil)
		f.ok(err)
	}
	if end, err := f.LookAtOffer(ctx, "tasked", e, record.RecallNone, nil); end == nil || end.Takes != 1 || string(end.Outcome) != "3" {
		t.Fatalf("the offer ended as %+v (%v)", end, err)
	}
	f.ok(lease.Commit(ctx, record.Batch{Delete: []string{record.EffectKey(e.ID)}}))
	_, err := f.CheckOffer(ctx, ref, Steady{})
	offered, errList := f.OfferedTasks(ctx)
	f.ok(errors.Join(err, errList, f.UnlistTasks(ctx, offered, time.Now().Add(time.Hour))))
}

func useTickets(f fixture) {
	ctx := f.t.Context()
	for n, id := range []string{"first", "second"} {
		d := delivery(id, time.Hour)
		d.Sequence, d.Admission = uint64(n+1), &graph.Admission{Line: "line", Tenant: "a tenant"}
		f.ok(f.Apply(ctx, f.claim(d, Admitted), d.Sequence))
	}
	_, _, err := f.Look(ctx, Sequences{f.job("first").Graph: 2})
	f.ok(err)
	for _, id := range []string{"first", "second"} {
		taken, err := f.Take(ctx, "worker", "q", 10, time.Hour)
		if f.ok(err); len(taken) != 1 || taken[0].ID != id {
			f.t.Fatalf("took %v; want the ticket of job %s alone", taken, id)
		}
		c, err := f.ClaimTurn(ctx, taken[0], time.Hour, false, func(string) int { return 1 })
		if f.ok(err); c.Verdict != Claimed {
			f.t.Fatalf("the claim of job %s is %q", id, c.Verdict)
		}
		f.ok(RenewTickets(ctx, taken, time.Hour))
		f.ok(taken[0].Died(ctx, c.Job))
		f.ok(taken[0].Leave(ctx))
	}
}

// contents is everything in Redis but times.
func contents(t *testing.T, client *redis.Client) map[string]map[string]string {
	all, ctx := map[string]map[string]string{}, t.Context()
	for _, key := range client.Keys(ctx, "*").Val() {
		switch client.Type(ctx, key).Val() {
		case "hash":
			all[key] = client.HGetAll(ctx, key).Val()
			delete(all[key], "due")
			delete(all[key], "expires")
		case "zset":
			all[key] = map[string]string{"members": strings.Join(client.ZRange(ctx, key, 0, -1).Val(), "\n")}
		default:
			all[key] = map[string]string{"value": client.Get(ctx, key).Val()}
		}
	}
	return all
}

func TestEveryScriptIsSafeToRunTwice(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client, observer := server.Connect(), server.Connect()
	ran := map[string]bool{}
	testenv.InterceptScripts(client, func(s testenv.Script) error {
		ran[s.Name] = true
		if err := s.Send(s.Source); err != nil {
			return err
		}
		once := contents(t, observer)
		err := s.Send(s.Source)
		if twice := contents(t, observer); !reflect.DeepEqual(once, twice) {
			t.Errorf("%s.lua\n once: %q\ntwice: %q", s.Name, once, twice)
		}
		return err
	})
	useEveryScript(newFixture(t, client))

	exempt := []string{"common", "batch", "fence", "expire", "label", "member", "moves", "needed", "unpack", "kept", "output", "fields", "stamp"} // nine are only parts, two only read, and two need replicas
	files, _ := sources.ReadDir("lua")
	for _, file := range files {
		if name := strings.TrimSuffix(file.Name(), ".lua"); !ran[name] && !slices.Contains(exempt, name) {
			t.Errorf("%s is not among those tried: %q", file.Name(), slices.Sorted(maps.Keys(ran)))
		}
	}
}

// A command can be stuck in the network, and arrive after the ones that followed it.
func TestLateCopiesChangeNothing(t *testing.T) {
	t.Parallel()
	server, ctx := testenv.StartRedis(t), t.Context()
	client, observer := server.Connect(), server.Connect()
	var sent [][]any
	testenv.InterceptScripts(client, func(s testenv.Script) error {
		args := slices.Clone(s.Args)
		for i, arg := range args {
			if buffer, ok := arg.([]byte); ok {
				args[i] = string(buffer) // which the lease uses again
			}
		}
		sent = append(sent, args)
		return s.Send(s.Source)
	})
	f := newFixture(t, client)
	lease := f.claim(delivery("job", time.Hour), Claimed).Lease
	resend := func() {
		t.Helper()
		before := contents(t, observer)
		for _, args := range slices.Backward(sent) {
			f.ok(observer.Do(ctx, args...).Err())
		}
		if after := contents(t, observer); !reflect.DeepEqual(before, after) {
			t.Errorf("before: %q\n after: %q", before, after)
		}
	}
	f.ok(lease.Commit(ctx, put("a", "1")))
	f.ok(lease.Commit(ctx, put("a", "2")))
	resend()
	_, _, err := lease.Release(ctx, Release{Status: jobs.Queued})
	f.ok(err)
	resend()
}

// While a slot migrates, Redis Cluster goes by the declared keys to choose the node that runs a script.
func TestEveryScriptDeclaresEveryKey(t *testing.T) {
	t.Parallel()
	client := testenv.StartRealRedis(t).Connect()
	const guard = `local real = redis
local function checked(run)
  return function(command, key, ...)
    if command == 'TIME' then return run(command) end
    for _, declared in ipairs(KEYS) do
      if key == declared then return run(command, key, ...) end
    end
    error(command .. ' of the undeclared key ' .. key)
  end
end
local redis = {call = checked(real.call), pcall = checked(real.pcall)}
`
	testenv.InterceptScripts(client, func(s testenv.Script) error { return s.Send(guard + s.Source) })
	useEveryScript(newFixture(t, client))
}
