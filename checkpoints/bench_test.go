package checkpoints_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn/cairn/checkpoints"
	"github.com/cairn/cairn/internal/record"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/test/testenv"
	"github.com/cairn/cairn/internal/wire"
	"github.com/cairn/cairn/jobs"
)

// BenchmarkSearch stores 1,000,000 jobs as a worker would, one in a hundred dead and the rest finished, and times
// the first page of 100 of each search. A customer has ten jobs, and a region a quarter of all.
//
//	go test ./checkpoints -run '^$' -bench Search -benchtime 20x -timeout 20m
func BenchmarkSearch(b *testing.B) {
	const size, page = 1_000_000, 100
	client, began := testenv.StartRealRedis(b).Connect(), time.Now().Add(-time.Hour)
	s := store.New(client, "cairn", store.Options{})
	var all errgroup.Group
	all.SetLimit(512)
	for n := range size {
		all.Go(func() error {
			c, err := s.Claim(b.Context(), store.Delivery{Sequence: 1, Stored: began.Add(time.Duration(n) * time.Millisecond), Lease: time.Hour, Envelope: wire.Envelope{
				ID: fmt.Sprint("order-", n), Queue: "default", Graph: "order", Input: []byte(`{"total":1999}`),
				Labels: map[string]string{"customer": fmt.Sprint(n % (size / 10)), "region": fmt.Sprint(n % 4)},
			}})
			if err == nil && n%100 == 7 {
				_, _, err = c.Lease.Release(b.Context(), store.Release{Status: jobs.Dead})
			} else if err == nil {
				_, err = c.Lease.Finish(b.Context(), c.Job.Succeeded([]byte(`{"receipt":"r"}`), &record.Cursor{}, nil, time.Now()), 24*time.Hour)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		b.Fatal(err)
	}
	reader, err := checkpoints.NewClient(testenv.StartNATS(b, nil).Connect(), client, "")
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range []struct {
		name  string
		query checkpoints.Query
		want  int
	}{
		{"rare label", checkpoints.Query{Labels: map[string]string{"customer": "7"}}, 10},
		{"common label", checkpoints.Query{Labels: map[string]string{"region": "3"}}, page},
		{"both labels", checkpoints.Query{Labels: map[string]string{"region": "3", "customer": "7"}}, 10},
		{"newest", checkpoints.Query{Queue: "default"}, page},
		{"time", checkpoints.Query{Queue: "default", Until: began.Add(time.Minute)}, page},
		{"dead", checkpoints.Query{Queue: "default", Status: jobs.Dead}, page},
		{"part of an id", checkpoints.Query{Queue: "default", Search: "-47110"}, 11},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				found := 0
				for _, err := range reader.Search(b.Context(), c.query) {
					if err != nil {
						b.Fatal(err)
					} else if found++; found == page {
						break
					}
				}
				if found != c.want {
					b.Fatalf("found %d jobs, want %d", found, c.want)
				}
			}
		})
	}
}
