package policy_test

import (
	"errors"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/graph/policy"
)

var (
	start       = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	unavailable = failure.HTTP(503, nil, nil)
)

// waits returns every wait of a node that always fails at once.
func waits(p failure.Policy, random float64) []time.Duration {
	var list []time.Duration
	for now := start; ; {
		wait, ok := policy.Next(p, unavailable, len(list)+1, start, now, random)
		if !ok {
			return list
		}
		list, now = append(list, wait), now.Add(wait)
	}
}

func TestWaits(t *testing.T) {
	for name, c := range map[string]struct {
		policy  failure.Policy
		seconds []float64
	}{
		"the default":             {failure.Policy{}, []float64{1, 2, 4, 8, 16, 32, 64, 128, 256}},
		"none after the last try": {failure.Policy{Attempts: 3}, []float64{1, 2}},
		"one attempt":             {failure.Policy{Attempts: 1}, nil},
		"the cap":                 {failure.Policy{Attempts: 5, MaxBackoff: 3 * time.Second}, []float64{1, 2, 3, 3}},
		"a factor":                {failure.Policy{Attempts: 4, Factor: 1.5}, []float64{1, 1.5, 2.25}},
		"constant":                {failure.Policy{Attempts: 3, Factor: 1}, []float64{1, 1}},
		"above the inherited cap": {failure.Policy{Attempts: 3, Backoff: time.Hour}, []float64{3600, 3600}},
		"a cap below the default": {failure.Policy{Attempts: 2, MaxBackoff: time.Second / 2}, []float64{0.5}},
		"for":                     {failure.Policy{For: 7 * time.Second}, []float64{1, 2, 4}},
	} {
		c.policy.NoJitter = true
		var got []float64
		for _, wait := range waits(c.policy, 0.9) {
			got = append(got, wait.Seconds())
		}
		if !slices.Equal(got, c.seconds) {
			t.Errorf("%s: waits %v, want %v", name, got, c.seconds)
		}
	}
}

func TestJitterSpreadsBothWaysAndNeverPassesTheCap(t *testing.T) {
	p := failure.Policy{Attempts: 3, Backoff: 10 * time.Second, MaxBackoff: 20 * time.Second}
	for random, want := range map[float64][]time.Duration{
		0:                    {8 * time.Second, 16 * time.Second},
		0.5:                  {10 * time.Second, 18 * time.Second},
		math.Nextafter(1, 0): {12*time.Second - 1, 20*time.Second - 1},
	} {
		if got := waits(p, random); !slices.Equal(got, want) {
			t.Errorf("a draw of %v waits %v, want %v", random, got, want)
		}
	}
}

func TestWaitsNeverOverflow(t *testing.T) {
	for _, p := range []failure.Policy{
		{Attempts: 2000},
		{Attempts: 2000, MaxBackoff: math.MaxInt64, Jitter: 1},
		{Attempts: 2000, Backoff: math.MaxInt64, Factor: math.MaxFloat64},
	} {
		if got := waits(p, 0.999); len(got) != 1999 || got[0] <= 0 || !slices.IsSorted(got) {
			t.Errorf("%+v: %d waits, from %s to %s", p, len(got), slices.Min(got), slices.Max(got))
		}
	}
}

func TestWhatIsRetried(t *testing.T) {
	never := []failure.Class{failure.Structural, failure.Panic, failure.Crash, failure.InDoubt}
	for name, c := range map[string]struct {
		policy failure.Policy
		want   []failure.Class
	}{
		"default": {failure.Policy{}, []failure.Class{failure.Transient, failure.RateLimited, failure.Timeout}},
		"on":      {failure.Policy{On: []failure.Class{failure.Auth}}, []failure.Class{failure.Auth}},
		"on none": {failure.Policy{On: []failure.Class{}}, nil},
		"always": {
			failure.Policy{If: failure.Always},
			slices.DeleteFunc(failure.Classes(), func(c failure.Class) bool { return slices.Contains(never, c) }),
		},
	} {
		var got []failure.Class
		for _, class := range failure.Classes() {
			if _, ok := policy.Next(c.policy, failure.New(class, "x"), 1, start, start, 0); ok {
				got = append(got, class)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: retries %v, want %v", name, got, c.want)
		}
	}
}

func TestAPredicateSeesTheOriginalError(t *testing.T) {
	p := failure.Policy{If: func(err error) bool { return errors.Is(err, io.ErrShortWrite) }}
	_, chosen := policy.Next(p, io.ErrShortWrite, 1, start, start, 0)
	_, other := policy.Next(p, unavailable, 1, start, start, 0)
	if !chosen || other {
		t.Errorf("retried the chosen error: %v; another: %v", chosen, other)
	}
}

func TestInheritFillsOnlyWhatIsLeftOut(t *testing.T) {
	parent := failure.Policy{
		Attempts: 7, Backoff: time.Minute, Factor: 3, MaxBackoff: time.Hour, Jitter: 0.5, For: time.Hour,
		On: []failure.Class{failure.Auth},
	}
	want := parent
	want.Attempts, want.Jitter, want.NoJitter = 2, 0, true
	if got := policy.Inherit(failure.Policy{Attempts: 2, NoJitter: true}, parent); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := policy.Inherit(failure.Policy{If: failure.Always}, parent); got.On != nil || policy.Validate(got) != nil {
		t.Errorf("a predicate must replace the parent's classes: %+v", got)
	}
}

func TestNonsenseIsRefused(t *testing.T) {
	for want, p := range map[string]failure.Policy{
		"attempts is -1":                         {Attempts: -1},
		"backoff (-1s)":                          {Backoff: -time.Second},
		"for (-1s)":                              {For: -time.Second},
		"factor is 0.5":                          {Factor: 0.5},
		"factor is NaN":                          {Factor: math.NaN()},
		"factor is +Inf":                         {Factor: math.Inf(1)},
		"jitter is 20":                           {Jitter: 20},
		"NoJitter is set":                        {Jitter: 0.1, NoJitter: true},
		"max backoff (1s) is below backoff (2s)": {Backoff: 2 * time.Second, MaxBackoff: time.Second},
		"both On":                                {On: []failure.Class{failure.Auth}, If: failure.Always},
		`"flaky" is not a failure class`:         {On: []failure.Class{"flaky"}},
		"in_doubt failures are never retried":    {On: []failure.Class{failure.InDoubt}},
	} {
		if err := policy.Validate(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := errors.Join(policy.Validate(failure.Policy{}), policy.Validate(policy.Default())); err != nil {
		t.Error(err)
	}
}
