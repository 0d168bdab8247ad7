// Package span reads times and their lengths, the same way in graph files and on the command line.
package span

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// LongestHint bounds Retry-After, so that one absurd header cannot park a job for years.
const LongestHint = 7 * 24 * time.Hour

var (
	unitless = regexp.MustCompile(`^[0-9.]{1,20}$`)
	days     = regexp.MustCompile(`^([0-9]{1,4})d([0-9].*)?$`)
)

// Parse is time.ParseDuration with days. Its error continues a sentence about the text.
func Parse(text string) (time.Duration, error) {
	var whole time.Duration
	if parts := days.FindStringSubmatch(text); parts != nil {
		n, _ := strconv.Atoi(parts[1])
		if whole, text = time.Duration(n)*24*time.Hour, parts[2]; text == "" {
			return whole, nil
		}
	}
	d, err := time.ParseDuration(text)
	switch {
	case err != nil && unitless.MatchString(text):
		return 0, fmt.Errorf("needs a unit, as in %[1]ss or %[1]sms", text)
	case err != nil:
		return 0, errors.New("is not a duration such as 500ms, 10s, 1h30m or 3d")
	case d < 0 || whole+d < 0:
		return 0, errors.New("is negative or too long")
	}
	return whole + d, nil
}

// Format writes what Parse reads, without the units that are zero. It is empty for 0.
func Format(d time.Duration) string {
	const day = 24 * time.Hour
	switch text := d.String(); {
	case d == 0:
		return ""
	case d%day == 0 && d > day:
		return strconv.Itoa(int(d/day)) + "d"
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	default:
		return strings.Replace(text, "h0m", "h", 1)
	}
}

// ParseTime reads RFC 3339, and the space that `date --rfc-3339` puts for its T.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return t, errors.New("give the date, the time and the zone, like 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00")
	}
	return t, nil
}
