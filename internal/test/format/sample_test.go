package format

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/wire"
)

// sample is all that both servers held about one job, and what the provider had seen.
type sample struct {
	Messages []message           `json:"messages"`
	Hashes   map[string]fields   `json:"hashes"`
	Strings  map[string]string   `json:"strings"`
	Indexes  map[string][]scored `json:"indexes"`
	Keys     map[string]string   `json:"provider_keys"`
}

type fields = map[string]string

type message struct {
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header"`
	Body    string      `json:"body"`
}

// scored has its score as text, since JSON has no infinity.
type scored struct {
	ID    string `json:"id"`
	Score string `json:"score"`
}

const namespace = wire.Namespace(wire.DefaultNamespace)

func take(t *testing.T, js jetstream.JetStream, db *redis.Client) sample {
	ctx := t.Context()
	s := sample{Hashes: map[string]fields{}, Strings: map[string]string{}, Indexes: map[string][]scored{}}
	for _, name := range []string{namespace.JobsStream(), namespace.DeadStream()} {
		stream := must(js.Stream(ctx, name))
		for sequence := range stream.CachedInfo().State.LastSeq {
			if m, err := stream.GetMsg(ctx, sequence+1); !errors.Is(err, jetstream.ErrMsgNotFound) {
				s.Messages = append(s.Messages, message{must(m, err).Subject, m.Header, string(m.Data)})
			}
		}
	}
	for _, key := range must(db.Keys(ctx, "cairn:{*").Result()) {
		switch kind := must(db.Type(ctx, key).Result()); kind {
		case "hash":
			s.Hashes[key] = must(db.HGetAll(ctx, key).Result())
		case "string":
			s.Strings[key] = must(db.Get(ctx, key).Result())
		case "zset":
			for _, z := range must(db.ZRangeWithScores(ctx, key, 0, -1).Result()) {
				s.Indexes[key] = append(s.Indexes[key], scored{z.Member.(string), strconv.FormatFloat(z.Score, 'f', -1, 64)})
			}
		default:
			t.Fatalf("%s is a %s, which samples cannot hold yet", key, kind)
		}
	}
	return s
}

// restore fills empty servers. Each stream has one message at most, so it keeps its sequence.
func (s sample) restore(ctx context.Context, js jetstream.JetStream, db *redis.Client) error {
	if err := namespace.EnsureStreams(ctx, js, wire.StreamOptions{}); err != nil {
		return err
	}
	for _, m := range s.Messages {
		if _, err := js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject, Header: m.Header, Data: []byte(m.Body)}); err != nil {
			return err
		}
	}
	pipe := db.Pipeline()
	for key, hash := range s.Hashes {
		pipe.HSet(ctx, key, hash)
	}
	for key, value := range s.Strings {
		pipe.Set(ctx, key, value, time.Hour)
	}
	for key, index := range s.Indexes {
		for _, entry := range index {
			var score any = entry.Score
			if strings.Contains(key, ":finished:") { // its expiry, which must agree with the key's, or a sweep drops it
				score = time.Now().Add(time.Hour).UnixMilli()
			}
			pipe.Do(ctx, "ZADD", key, score, entry.ID)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
