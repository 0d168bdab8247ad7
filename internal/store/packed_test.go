package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/test/testenv"
)

func TestAPackedJobReadsAsItsCommitsLeftIt(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, testenv.StartRedis(t).Connect()), t.Context()
	keys := []string{"a", "b", "e:1", "e:2", "c:/0:é#1", "a", "b", "e:1", "line\nbreak", record.KeyAsked}
	stayedPacked := 0
	for seed := range uint64(150) {
		r, id := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint(seed)
		d := delivery(id, time.Hour)
		d.Input = []byte([]string{"{}", "{\n\"a\": 1\r\n}\n", "\x00\xff"}[seed%3])
		lease, want := f.claim(d, Claimed).Lease, record.Records{}
		for step := range r.IntN(6) {
			key, value := keys[r.IntN(len(keys))], []byte(fmt.Sprint(step, strings.Repeat("x", []int{0, 1, 100, 100, 100, smallWrite}[r.IntN(6)])))
			b := record.Batch{Put: []record.Record{{Key: key, Value: value}}}
			switch old := want[key]; {
			case record.IsEffect(key) && old != nil && r.IntN(3) == 0:
				f.ok(lease.SwapEffect(ctx, key, []byte("an earlier intent"), value))
				continue
			case record.IsEffect(key) && old != nil:
				f.ok(lease.SwapEffect(ctx, key, old, value))
			default:
				b.Delete = []string{keys[r.IntN(2)]}
				f.ok(lease.Commit(ctx, b))
			}
			want.Apply(b)
		}
		if lease.packed.Load() {
			stayedPacked++
		}
		j := f.job(id)
		if !reflect.DeepEqual(j.Records, want) || string(j.Input) != string(d.Input) || j.Graph != d.Graph || j.AckSubject != d.AckSubject || j.Version != d.Version {
			t.Fatalf("seed %d: got %+v, want the records %q", seed, j, want)
		}
		f.ok(lease.Commit(ctx, put("after", "1")))
	}
	if stayedPacked < 30 {
		t.Errorf("only %d jobs stayed packed", stayedPacked)
	}
}

func TestAPackedJobIsFenced(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRedis(t).Connect(), t.Context()
	f := newFixture(t, client)
	for name, c := range map[string]struct {
		happen func(l *Lease)
		want   error
	}{
		"a cancel":      {func(l *Lease) { _, err := f.Amend(ctx, Amendment{ID: l.id, Move: Cancel}); f.ok(err) }, record.ErrCancelled},
		"a takeover":    {func(l *Lease) { f.takeOver(l.id) }, ErrLost},
		"a lost commit": {func(l *Lease) { f.ok(client.HDel(ctx, l.keys[0], l.token+"1").Err()) }, ErrLost},
		"a lost job":    {func(l *Lease) { f.ok(client.Del(ctx, l.keys[0]).Err()); f.claim(delivery(l.id, time.Hour), Claimed) }, ErrLost},
	} {
		lease := f.claim(delivery(name, 0), Claimed).Lease
		if f.ok(lease.Commit(ctx, put("a", "1"))); !lease.packed.Load() {
			t.Fatal("the job is not packed")
		}
		c.happen(lease)
		if err := lease.Commit(ctx, put("late", "1")); !errors.Is(err, c.want) || f.job(name).Records["late"] != nil {
			t.Errorf("after %s: got %v, want %v and no record", name, err, c.want)
		}
	}
}

func TestEntriesKeepToTheirShardsOnceAProxyHasRefusedThem(t *testing.T) {
	t.Parallel()
	client, ctx := testenv.StartRedis(t).Connect(), t.Context()
	testenv.InterceptScripts(client, func(s testenv.Script) error {
		return s.Send("return redis.error_reply(\"CROSSSLOT Keys in request don't hash to the same slot\")")
	}, "create", "commit", "load")
	f := newFixture(t, client)
	f.ok(f.claim(delivery("job", time.Hour), Claimed).Lease.Commit(ctx, put("a", "1")))
	if string(f.job("job").Records["a"]) != "1" || f.Store.together(f.prefixes[3]) != f.prefixes[3] {
		t.Errorf("the records are %q, and shard 3 goes with %s", f.job("job").Records, f.Store.together(f.prefixes[3]))
	}
}

// A worker that dies leaves its job so, and every later release must open it.
func TestAPackedJobOfFormat2Opens(t *testing.T) {
	t.Parallel()
	client := testenv.StartRedis(t).Connect()
	f := newFixture(t, client)
	f.ok(client.HSet(t.Context(), f.keys("job")[0], "format", "2", "queue", "q", "status", "running", "due", "1", "token", "T",
		"T0", "g\n1\ncarrier\n1\n"+`{"enqueued":"2026-01-02T03:04:05Z"}`+"\n"+`{"chat":{"log":["a"],"note":"x"}}`,
		"T1", ".t:/0:a#1\n{}\n.w:@0\n"+`[{"field":"chat","op":"append","value":["b","c"],"at":["log"]},{"field":"chat","op":"set","value":1,"at":["n"],"index":1}]`+"\n",
		"T2", ".t:/0:a#1\n\n.w:@1\n"+`[{"field":"chat","op":"splice","value":[],"at":["log"],"drop":1},{"field":"chat","op":"extend","value":"y","at":["log",1]},`+
			`{"field":"chat","op":"delete","at":["note"]}]`+"\n.c:\n"+`{"version":1,"step":2,"due":[{"id":"a","visit":3}],"visits":{"a":3},"log_to":2}`+"\n",
	).Err())
	j := f.takeOver("job").Job
	if got := j.Describe(); string(got.State) != `{"chat":{"log":["b","cy"],"n":1}}` || len(j.Records) != 3 || got.Graph != "g" {
		t.Errorf("got %+v from the records %q", got, j.Records)
	}
}
