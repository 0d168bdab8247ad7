package clock

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestALimitStandsStillWhileItIsPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, limit := Func(time.Now).WithLimit(t.Context(), time.Second)
		defer limit.Release()
		derived, cancel := context.WithCancel(ctx)
		defer cancel()
		limit.Pause()
		limit.Pause()
		time.Sleep(time.Minute)
		limit.Resume()
		time.Sleep(time.Minute)
		limit.Resume()
		deadline, _ := derived.Deadline()
		<-derived.Done()
		if want := began.Add(2*time.Minute + time.Second); !deadline.Equal(want) || !time.Now().Equal(want) || !errors.Is(derived.Err(), context.DeadlineExceeded) {
			t.Errorf("the deadline was %s, and it ended after %s with %v", deadline.Sub(began), time.Since(began), derived.Err())
		}
	})
}

func TestALimitEndsWithItsParentAndForItsCause(t *testing.T) {
	parent, stop := context.WithCancelCause(t.Context())
	ctx, limit := Func(time.Now).WithLimit(parent, time.Hour)
	defer limit.Release()
	stop(io.EOF)
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), io.EOF) || !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("got %v, caused by %v", ctx.Err(), context.Cause(ctx))
	}
}
