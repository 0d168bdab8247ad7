package schedule

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func at(text string) time.Time { return must(time.Parse(time.RFC3339, text)) }

func timesOf(cron, zone string) Times {
	return must(Spec{Cron: cron, Zone: zone}.WithDefaults().Times())
}

func TestTheNextTimes(t *testing.T) {
	for name, c := range map[string]struct{ cron, zone, after, want string }{
		"02:30 does not exist":     {"30 2 * * *", "Europe/Berlin", "2030-03-30T00:00:00Z", "03-30T02:30+01:00 03-31T03:30+02:00 04-01T02:30+02:00"},
		"02:30 comes twice":        {"30 2 * * *", "Europe/Berlin", "2030-10-26T00:00:00Z", "10-26T02:30+02:00 10-27T02:30+02:00 10-28T02:30+01:00"},
		"asked within the repeat":  {"30 2 * * *", "Europe/Berlin", "2030-10-27T02:10:00+01:00", "10-28T02:30+01:00"},
		"asked just after the gap": {"30 2 * * *", "Europe/Berlin", "2030-03-31T03:10:00+02:00", "03-31T03:30+02:00"},
		"hourly, forward":          {"30 * * * *", "Europe/Berlin", "2030-03-31T01:00:00+01:00", "03-31T01:30+01:00 03-31T03:30+02:00 03-31T04:30+02:00"},
		"hourly, back":             {"30 * * * *", "Europe/Berlin", "2030-10-27T02:00:00+02:00", "10-27T02:30+02:00 10-27T02:30+01:00 10-27T03:30+01:00"},
		"midnight does not exist":  {"@daily", "America/Santiago", "2030-09-07T12:00:00-04:00", "09-08T01:00-03:00 09-09T00:00-03:00"},
		"half an hour's gap":       {"15 2 * * *", "Australia/Lord_Howe", "2030-10-05T12:00:00+10:30", "10-06T02:45+11:00 10-07T02:15+11:00"},
		"the last of the month":    {"0 6 L * *", "UTC", "2032-01-31T07:00:00Z", "02-29T06:00Z 03-31T06:00Z 04-30T06:00Z"},
		"the end of a leap year":   {"0 12 * * *", "Europe/Berlin", "2040-12-30T13:00:00+01:00", "12-31T12:00+01:00 01-01T12:00+01:00"},
		"either field for days":    {"0 0 13 * FRI", "UTC", "2030-01-10T00:00:00Z", "01-11T00:00Z 01-13T00:00Z 01-18T00:00Z"},
		"Sunday as 7":              {"0 0 * * 5-7", "UTC", "2030-01-10T00:00:00Z", "01-11T00:00Z 01-12T00:00Z 01-13T00:00Z 01-18T00:00Z"},
	} {
		var got []string
		for _, next := range timesOf(c.cron, c.zone).List(at(c.after), len(strings.Fields(c.want))) {
			got = append(got, next.Format("01-02T15:04Z07:00"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %v; want %s", name, got, c.want)
		}
	}
}

func TestAYearHasEachDayAndEachHourOnce(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Africa/Casablanca", "Europe/Dublin", "Asia/Kolkata"} {
		from := time.Date(2031, 1, 1, 0, 0, 0, 0, must(time.LoadLocation(zone))).Add(-time.Second)
		for cron, want := range map[string]int64{"0 0 * * *": 365, "30 1 * * *": 365, "30 2 * * *": 365, "30 23 * * *": 365, "7 * * * *": 365 * 24, "0 0 1 * *": 12} {
			if _, _, got := timesOf(cron, zone).between(from, from.AddDate(0, 0, 365)); got != want {
				t.Errorf("%s in %s fires %d times; want %d", cron, zone, got, want)
			}
		}
	}
}

// Processes ask from different moments, and must agree.
func TestTheNextTimeDoesNotDependOnWhenOneAsks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, cron := range []string{"30 2 * * *", "*/20 1-3 * * *", "0,45 2,3 * * *", "*/25 * * * *"} {
		for _, night := range []string{"2030-03-30T22:00:00Z", "2030-10-26T22:00:00Z"} {
			times := timesOf(cron, "Europe/Berlin")
			all := times.List(at(night), 30)
			for range 300 {
				asked := at(night).Add(time.Duration(random.Int64N(int64(6 * time.Hour))))
				if want := all[slices.IndexFunc(all, asked.Before)]; !times.Next(asked).Equal(want) {
					t.Fatalf("%s after %s is %s; want %s", cron, asked, times.Next(asked), want)
				}
			}
		}
	}
}
