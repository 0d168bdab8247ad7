package schedule

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for an image that has no zone data of its own

	cron "github.com/netresearch/go-cron"
)

// Times are the nominal times of a schedule.
type Times struct {
	every time.Duration
	// wall runs in UTC, on a zone's wall-clock times. The library's own way through a change of the clocks repeats some times.
	wall *cron.SpecSchedule
	zone *time.Location
}

// The two fields for days are joined by OR, as in every crontab. 29 February can be eight years off.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom).WithMaxSearchYears(12)

// zones spares each firing the reading of a file. Only the names of real zones get in.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	// A machine's own names would mean another zone, or none, on the next machine.
	if err != nil || name == "Local" || name[0] < 'A' || name[0] > 'Z' || strings.Contains(name, "//") || strings.Contains(name, ".") {
		return nil, mistake("zone", "there is no time zone %.60q; use a name such as Europe/Berlin, America/New_York or UTC", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// Times takes a spec with its defaults. Its error is a *Mistake.
func (s Spec) Times() (Times, error) {
	fields := strings.Fields(s.Cron)
	switch {
	case s.Cron != "" && s.Every != 0:
		return Times{}, mistake("every", "a schedule takes cron or every, not both")
	case s.Cron == "" && s.Every == 0:
		return Times{}, mistake("cron", "a schedule needs cron, such as \"30 2 * * *\", or every, such as 10m")
	case s.Cron == "" && s.Zone != "":
		return Times{}, mistake("zone", "a zone goes with cron; every counts elapsed time, which is the same everywhere")
	case s.Cron == "" && (s.Every < time.Second || s.Every%time.Second != 0):
		return Times{}, mistake("every", "every is %s; use whole seconds, from 1s", s.Every)
	case s.Cron == "":
		return Times{every: s.Every, zone: time.UTC}, nil
	case strings.Contains(s.Cron, "TZ="):
		return Times{}, mistake("cron", "the cron expression has a time zone; give that as zone")
	case strings.HasPrefix(s.Cron, "@every"):
		return Times{}, mistake("cron", "for an interval, use every in place of cron")
	case s.Cron[0] != '@' && len(fields) != 5:
		return Times{}, mistake("cron", "the cron expression %.80q has %d fields; it needs 5: minute, hour, day of the month, month and day of the week. A list has no spaces; for seconds, use every", s.Cron, len(fields))
	case len(fields) == 5 && (stepsBeside(fields[2], fields[4]) || stepsBeside(fields[4], fields[2])):
		return Times{}, mistake("cron", "the cron expression %.80q is ambiguous: with */ in one field for days, some crons need both to match and others either. For either, write the range out, as in 1-31/2", s.Cron)
	}
	parsed, err := parser.Parse(s.Cron)
	wall, ok := parsed.(*cron.SpecSchedule)
	if bad, unread := errors.AsType[*strconv.NumError](err); unread {
		return Times{}, mistake("cron", "the cron expression %.80q has %.20q, which is no number, and no name such as JAN or MON", s.Cron, bad.Num)
	} else if err != nil {
		return Times{}, mistake("cron", "the cron expression %.80q is wrong: %v", s.Cron, err)
	} else if !ok || wall.Next(reference).IsZero() {
		return Times{}, mistake("cron", "the cron expression %.80q matches no date", s.Cron)
	}
	wall.Location = time.UTC
	zone, err := loadZone(s.Zone)
	return Times{wall: wall, zone: zone}, err
}

func stepsBeside(field, other string) bool {
	return strings.HasPrefix(field, "*/") && other != "*" && other != "?"
}

// reference is where a search begins that must not depend on today.
var reference = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// never is later than any time that is due.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// Next returns the first time after another, in the schedule's zone.
//
// An expression for every hour follows elapsed time when the clocks change. Any other fires once for each wall-clock time:
// the first time if that comes twice, and later by the length of the gap if it does not exist.
func (t Times) Next(after time.Time) time.Time {
	if t.wall == nil {
		step := int64(t.every / time.Second)
		return time.Unix(after.Unix()-(after.Unix()%step+step)%step+step, 0).UTC()
	}
	const allHours = 1<<24 - 1
	byWall := t.wall.Hour&allHours != allHours
	for after = after.Truncate(time.Second); after.Before(never); {
		first := after.Add(time.Second).In(t.zone)
		start, end := first.ZoneBounds()
		if !end.IsZero() && !end.After(first) { // as on the last day of a leap year
			end = first.Add(24 * time.Hour)
		}
		offset, change := offsetAt(first), time.Duration(0)
		if byWall && !start.IsZero() {
			change = offset - offsetAt(start.Add(-time.Second))
		}
		if repeatEnds := start.Add(-change - time.Second); change < 0 && repeatEnds.After(after) {
			after = repeatEnds
		}
		next := t.nextAt(after, offset)
		if change > 0 && after.Before(start.Add(change)) {
			if shifted := t.nextAt(after, offset-change); shifted.Before(start.Add(change)) && shifted.Before(next) {
				next = shifted
			}
		}
		if end.IsZero() || next.Before(end) {
			return next.In(t.zone)
		}
		after = end.Add(-time.Second)
	}
	return never
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// nextAt is Next for a zone that keeps one offset.
func (t Times) nextAt(after time.Time, offset time.Duration) time.Time {
	next := t.wall.Next(after.UTC().Add(offset))
	if next.IsZero() {
		return never
	}
	return next.Add(-offset)
}

func (t Times) has(at time.Time) bool { return t.Next(at.Add(-time.Second)).Equal(at) }

// List returns a number of times after another.
func (t Times) List(after time.Time, n int) (list []time.Time) {
	for range n {
		after = t.Next(after)
		list = append(list, after)
	}
	return list
}

// between returns the first and the last of the times after one and up to another, and their number.
func (t Times) between(after, upTo time.Time) (first, last time.Time, count int64) {
	if first = t.Next(after); first.After(upTo) {
		return first, last, 0
	} else if t.wall == nil {
		last = t.Next(upTo).Add(-t.every)
		return first, last, (last.Unix()-first.Unix())/int64(t.every/time.Second) + 1
	}
	for next := first; !next.After(upTo); next = t.Next(next) {
		last, count = next, count+1
	}
	return first, last, count
}

func (t Times) shortestGap() time.Duration {
	if t.wall == nil {
		return t.every
	}
	shortest, last := time.Duration(1<<63-1), t.nextAt(reference, 0)
	for range 64 {
		next := t.nextAt(last, 0)
		shortest, last = min(shortest, next.Sub(last)), next
	}
	return shortest
}
