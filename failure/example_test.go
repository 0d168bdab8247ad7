package failure_test

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/cairn/cairn/failure"
)

func ExampleHTTP() {
	err := failure.HTTP(429, http.Header{"Retry-After": {"30"}}, []byte("slow down, account 4711"))

	c := failure.Classify(fmt.Errorf("charging: %w", err))
	fmt.Println(c.Class, c.RetryAfter)
	fmt.Println("producers see:", c.Message)
	fmt.Println("operators see:", c.Err)
	// Output:
	// rate_limited 30s
	// producers see: HTTP 429
	// operators see: charging: HTTP 429: slow down, account 4711
}

func ExampleMark() {
	deadlock := errors.New("deadlock on table orders")

	fmt.Println(failure.Classify(deadlock).Class)
	fmt.Println(failure.Classify(failure.Mark(failure.Transient, deadlock)).Class)
	// Output:
	// error
	// transient
}

func ExampleNew() {
	err := failure.New(failure.Invalid, "the basket is empty")

	summary := failure.Summarize(&failure.NodeError{Node: "price", Attempts: 1, Err: err})
	fmt.Printf("%s: %s\n", summary.Class, summary.Message)
	// Output: invalid: node "price" failed after 1 attempt: the basket is empty
}
