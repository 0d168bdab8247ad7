package format

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A sample's leases, waits, keys and signals all run out. So a test moves its times, as if it had just been taken.
// They are stored in three ways: in RFC 3339; as microseconds in hexadecimal, after the digest that begins a
// label's entry; and as Unix milliseconds, microseconds or nanoseconds.
// Half an hour in nanoseconds looks like a time in milliseconds, so no sample has such a wait.
var times = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d|"[0-9a-f]{20}0[0-9a-f]{13}|\d{13,}`)

// moveTimes moves a sample's own times by whole seconds. One that lies far from taken is left: it was given
// by hand and may be part of an id, or it is no time at all. The text keeps its length.
func moveTimes(text []byte, taken time.Time, by time.Duration) []byte {
	const layout, beforeHex, unixDigits = "2006-01-02T15:04:05", 21, 10
	moved := func(t time.Time) time.Time {
		if t.Before(taken.AddDate(0, 0, -1)) || t.After(taken.AddDate(0, 13, 0)) {
			return t
		}
		return t.Add(by.Truncate(time.Second))
	}
	return []byte(times.ReplaceAllStringFunc(string(text), func(found string) string {
		if t, err := time.Parse(layout, found); err == nil {
			return moved(t).Format(layout)
		} else if found[0] == '"' {
			return fmt.Sprintf("%s%014x", found[:beforeHex], moved(time.UnixMicro(must(strconv.ParseInt(found[beforeHex:], 16, 64)))).UnixMicro())
		} else if strings.HasPrefix(found, "0") || len(found)%3 != unixDigits%3 {
			return found
		}
		return fmt.Sprint(moved(time.Unix(must(strconv.ParseInt(found[:unixDigits], 10, 64)), 0)).Unix()) + found[unixDigits:]
	}))
}

func TestOnlyASamplesOwnTimesMove(t *testing.T) {
	const (
		before = `2027-01-01T09:00:00.5Z 1798794000123 b1798794000123456job 1798794000123456789 "d7f68a56be4c2b946af70663fe5d64e400job"`
		after  = `2027-01-02T09:00:00.5Z 1798880400123 b1798880400123456job 1798880400123456789 "d7f68a56be4c2b946af70664127b3c4400job"`
		others = ` 2020-01-01T00:00:00Z 2220-01-01T00:00:00Z 86400000000000 2592000000000000 0000000000000002 12345678901234567890`
	)
	if got := moveTimes([]byte(before+others), time.Unix(1798794000, 0), 24*time.Hour); string(got) != after+others {
		t.Errorf("got  %s\nwant %s", got, after+others)
	}
}
