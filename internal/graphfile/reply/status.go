package reply

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/cairn/cairn/failure"
)

// OK is the meaning of a status that is no failure.
const OK = "ok"

// ErrorBytes is how much of a refusal's body is read.
const ErrorBytes = 64 << 10

// Statuses is what a graph says that statuses mean: OK, or a class. A key is a status, or a range such as "4xx".
type Statuses map[string]string

// notInRange are the statuses that ask for another try. They say nothing about an earlier call, which may yet go through.
var notInRange = []int{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests}

// Stated returns the graph's word on a status, or "".
func (s Statuses) Stated(status int) string {
	if len(s) == 0 {
		return ""
	}
	digits := strconv.Itoa(status)
	if slices.Contains(notInRange, status) {
		return s[digits]
	}
	return cmp.Or(s[digits], s[digits[:1]+"xx"])
}

// Accepts reports whether a status is no failure.
func (s Statuses) Accepts(status int) bool {
	stated := s.Stated(status)
	return stated == OK || stated == "" && Succeeded(status)
}

// Judge returns the failure that a reply stands for, or nil.
func (s Statuses) Judge(r Reply) error {
	stated := failure.Class(s.Stated(r.Status))
	if Succeeded(r.Status) && s.Accepts(r.Status) {
		return nil
	}
	refusal := failure.HTTP(r.Status, r.Header, r.words())
	switch throttled := failure.Classify(refusal).Class == failure.RateLimited; {
	case stated == "", throttled && s[strconv.Itoa(r.Status)] == "": // no range covers a throttle, under whatever status
		return refusal
	case stated == OK:
		return nil
	}
	if Succeeded(r.Status) { // the provider has taken the call, whatever the graph makes of that
		e := own(failure.HTTP(0, r.Header, r.words()))
		e.Class, e.Status, e.Message, e.Outcome = stated, r.Status, fmt.Sprintf("HTTP %d", r.Status), failure.MayHaveHappened
		return e
	}
	// A class that is a refusal says that nothing happened. Any other leaves what the status proves.
	e := own(refusal)
	if e.Outcome = failure.Classify(refusal).Outcome; e.Outcome != failure.DidNotHappen {
		e.Outcome = failure.ByClass
	}
	e.Class = stated
	return e
}

func own(err error) *failure.Error {
	e, _ := errors.AsType[*failure.Error](err) // failure.HTTP returns no other
	return e
}

// words is a refusal's body for an operator to read. What cannot be decoded is shown as it came.
func (r Reply) words() []byte {
	r.Body = r.Body[:min(len(r.Body), ErrorBytes)]
	plain, _ := r.Decompress(ErrorBytes, nil)
	if text, err := plain.text(); err == nil {
		return text
	}
	return plain.Body
}
