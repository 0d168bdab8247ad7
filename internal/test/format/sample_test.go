package format

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/wire"
)

// sample is all that both servers held, and what the provider had seen.
type sample struct {
	// Taken and Lives are not in the samples of format 1.
	Taken    time.Time           `json:"taken"`
	Messages []message           `json:"messages"`
	Hashes   map[string]fields   `json:"hashes"`
	Strings  map[string]string   `json:"strings"`
	Indexes  map[string][]scored `json:"indexes"`
	// Lives has the time that each key with an expiry had left, in Go's notation.
	Lives map[string]string `json:"lives"`
	Keys  map[string]string `json:"provider_keys"`

	// A scene also has what operators were shown of each job, and what people and takers had in their hands.
	Shown map[string]shown  `json:"shown,omitempty"`
	Held  map[string]string `json:"held,omitempty"`
}

// usualAge is long enough for the samples' leases, retries and sleeps to be over, and for nothing else to expire.
const usualAge = time.Hour

// open reads a sample as if it had been taken age ago.
func open(t *testing.T, path string, age time.Duration) (s sample) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if taken := s.Taken; err == nil && !taken.IsZero() {
		s = sample{}
		err = json.Unmarshal(moveTimes(text, taken, time.Since(taken)-age), &s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// pathOf returns where a sample lies, and whether this run is to take it.
func pathOf(format int, name string) (path string, wanted bool) {
	path = filepath.Join("testdata", strconv.Itoa(format), name+".json")
	_, err := os.Stat(path)
	return path, *sampling && format == int(record.Newest) && err != nil
}

func (s sample) save(t *testing.T, path string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, append(must(json.MarshalIndent(s, "", "  ")), '\n'), 0o644)); err != nil {
		t.Fatal(err)
	}
}

type fields = map[string]string

type message struct {
	// Sequence is not in the samples of format 1, where it is always 1.
	Sequence uint64      `json:"sequence"`
	Subject  string      `json:"subject"`
	Header   nats.Header `json:"header"`
	Body     string      `json:"body"`
}

// scored has its score as text, since JSON has no infinity.
type scored struct {
	ID    string `json:"id"`
	Score string `json:"score"`
}

const namespace = wire.Namespace(wire.DefaultNamespace)

func take(t *testing.T, js jetstream.JetStream, db *redis.Client) sample {
	ctx := t.Context()
	s := sample{Taken: time.Now().UTC(), Hashes: map[string]fields{}, Strings: map[string]string{}, Indexes: map[string][]scored{}, Lives: map[string]string{}}
	for _, name := range []string{namespace.JobsStream(), namespace.DeadStream(), namespace.SignalsStream()} {
		stream, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		last := must(stream, err).CachedInfo().State.LastSeq
		if last >= spentSequences {
			t.Fatalf("%s has used %d sequences; raise spentSequences", name, last)
		}
		for sequence := range last {
			if m, err := stream.GetMsg(ctx, sequence+1); !errors.Is(err, jetstream.ErrMsgNotFound) {
				s.Messages = append(s.Messages, message{sequence + 1, must(m, err).Subject, m.Header, string(m.Data)})
			}
		}
	}
	for _, key := range must(db.Keys(ctx, "cairn:{*").Result()) {
		life := must(db.PTTL(ctx, key).Result())
		if life > 0 && life < time.Minute { // whose turn a chore is, and the like
			continue
		} else if life > 0 {
			s.Lives[key] = life.String()
		}
		switch kind := must(db.Type(ctx, key).Result()); kind {
		case "hash":
			s.Hashes[key] = must(db.HGetAll(ctx, key).Result())
		case "string":
			s.Strings[key] = must(db.Get(ctx, key).Result())
		case "zset":
			for _, z := range must(db.ZRangeWithScores(ctx, key, 0, -1).Result()) {
				s.Indexes[key] = append(s.Indexes[key], scored{z.Member.(string), strconv.FormatFloat(z.Score, 'f', -1, 64)})
			}
		case "none": // it has just expired
		default:
			t.Fatalf("%s is a %s, which samples cannot hold yet", key, kind)
		}
	}
	if !utf8.ValidString(fmt.Sprint(s)) {
		t.Fatal("the servers hold bytes that are not text, which samples cannot hold yet")
	}
	return s
}

// spentSequences is more than any sample's stream of jobs had used. Redis names those, so no new message may get one.
const spentSequences = 20

// restore fills empty servers.
func (s sample) restore(ctx context.Context, js jetstream.JetStream, db *redis.Client) error {
	if err := errors.Join(namespace.EnsureStreams(ctx, js, wire.StreamOptions{}), namespace.EnsureSignals(ctx, js, wire.StreamOptions{})); err != nil {
		return err
	}
	if _, err := namespace.EnsureConsumer(ctx, js, wire.DefaultQueue, 0); err != nil { // by which a search knows the queue
		return err
	}
	for _, m := range s.Messages {
		if err := m.publish(ctx, js); err != nil {
			return err
		}
	}
	if err := skipTo(ctx, js, namespace.Job("spent", "spent"), spentSequences); err != nil {
		return err
	}
	pipe := db.Pipeline()
	for key, hash := range s.Hashes {
		pipe.HSet(ctx, key, hash)
	}
	for key, value := range s.Strings {
		pipe.Set(ctx, key, value, time.Hour) // Lives has the last word
	}
	for key, index := range s.Indexes {
		for _, entry := range index {
			var score any = entry.Score
			if s.Taken.IsZero() && strings.Contains(key, ":finished:") { // its expiry, which must agree with the key's, or a sweep drops it
				score = time.Now().Add(time.Hour).UnixMilli()
			}
			pipe.Do(ctx, "ZADD", key, score, entry.ID)
		}
	}
	for key, life := range s.Lives {
		pipe.PExpireAt(ctx, key, s.Taken.Add(must(time.ParseDuration(life))))
	}
	_, err := pipe.Exec(ctx)
	return err
}

// publish stores the message under the sequence that it had.
func (m message) publish(ctx context.Context, js jetstream.JetStream) error {
	if err := skipTo(ctx, js, m.Subject, m.Sequence); err != nil {
		return err
	}
	ack, err := js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject, Header: m.Header, Data: []byte(m.Body)})
	if err == nil && ack.Sequence != max(m.Sequence, 1) {
		err = fmt.Errorf("message %d of %s was restored as %d", m.Sequence, ack.Stream, ack.Sequence)
	}
	return err
}

// skipTo uses up a stream's sequences below one, with messages that it deletes again.
func skipTo(ctx context.Context, js jetstream.JetStream, subject string, next uint64) error {
	stream := must(js.Stream(ctx, must(js.StreamNameBySubject(ctx, subject))))
	for sequence := stream.CachedInfo().State.LastSeq + 1; sequence < next; sequence++ {
		if _, err := js.Publish(ctx, subject, nil); err != nil {
			return err
		} else if err := stream.DeleteMsg(ctx, sequence); err != nil {
			return err
		}
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
