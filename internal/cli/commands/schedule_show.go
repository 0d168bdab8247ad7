package commands

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cairn/cairn/internal/cli/show"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/schedules"
)

// scheduledTime is one of a schedule's, in its own zone.
func scheduledTime(t, now time.Time) string {
	return t.Format("Mon "+time.RFC3339) + " (" + term.Ago(t, now) + ")"
}

func timing(s schedules.Info) string {
	if s.Cron == "" {
		return "every " + s.Every
	}
	return s.Cron + " " + s.Zone
}

func scheduleStatus(s schedules.Info) string {
	if s.Failing {
		return "failing"
	}
	return string(s.Status)
}

func scheduleTable(w io.Writer) *grid.Table {
	return grid.NewTable(w, grid.Column{Title: "NAME"}, grid.Column{Title: "GRAPH", Cut: true}, grid.Column{Title: "WHEN", Cut: true},
		grid.Column{Title: "STATUS", Colour: show.StatusColour}, grid.Column{Title: "NEXT"}, grid.Column{Title: "LAST RUN"})
}

func scheduleRow(s schedules.Info, now time.Time) []string {
	next, last := "-", "-"
	if s.Status == schedules.Active {
		next = term.Ago(s.Next[0], now)
	}
	if len(s.Runs) > 0 {
		last = s.Runs[0].Status + " " + term.Ago(s.Runs[0].EndedAt, now)
	}
	return []string{s.Name, s.Graph, timing(s), scheduleStatus(s), next, last}
}

var skipReasons = map[string]string{
	schedule.Overlapped: "an earlier run was unfinished", schedule.Missed: "nothing could fire it in time",
	schedule.Paused: "the schedule was paused", schedule.Removed: "its graph did not declare it", schedule.Changed: "the schedule got other times",
}

func printSchedule(w io.Writer, s schedules.Info, namespace string, now time.Time) error {
	p := show.NewPrinter(w, show.Screen{}, now)
	var lines []string
	field := func(name, value string, colour term.Colour) { lines = p.Field(lines, name, value, colour) }
	field("Schedule", s.Name, term.Bold)
	field("Status", colons(scheduleStatus(s), map[schedules.Status]string{
		schedules.Paused: "by " + s.PausedBy, schedules.Removed: "its graph no longer declares it",
	}[s.Status]), show.StatusColour(scheduleStatus(s)))
	field("When", timing(s), term.Plain)
	field("Jitter", s.Jitter, term.Plain)
	field("Overlap", s.Overlap, term.Plain)
	field("Catch up", s.CatchUp, term.Plain)
	field("Graph", s.Graph, term.Plain)
	field("Queue", s.Queue+", "+string(s.Priority)+" priority", term.Plain)
	field("Succeeded", cmp.Or(p.Time(s.LastSuccessAt), "never"), term.Plain)
	if s.Waiting > 0 {
		field("Waiting", term.Count(s.Waiting, "run"), term.Yellow)
	}
	p.Add("", lines)
	if p.JSON("Input", s.Input); s.Input == nil {
		p.Add("Input", []string{"Not shown until a worker with the graph says which fields are secret."})
	}

	var next []string
	for _, t := range s.Next {
		next = append(next, scheduledTime(t, now))
	}
	p.Add(map[bool]string{false: "Next times", true: "Next times (skipped while it is paused)"}[s.Status == schedules.Paused], next)
	var runs, skips [][]string
	for _, r := range s.Runs {
		runs = append(runs, []string{r.ID, r.Status, term.Ago(r.EndedAt, now), strings.ReplaceAll(r.Cause, "_", " ")})
	}
	p.Table("Runs", runs, grid.Column{Title: "JOB"}, grid.Column{Title: "STATUS", Colour: show.StatusColour}, grid.Column{Title: "ENDED"}, grid.Column{Title: "CAUSE"})
	for _, k := range s.Skipped {
		skips = append(skips, []string{k.From.Format(time.RFC3339), k.To.Format(time.RFC3339), fmt.Sprint(k.Count), colons(k.Reason, skipReasons[k.Reason], k.Job)})
	}
	p.Table("Skipped", skips, grid.Column{Title: "FROM"}, grid.Column{Title: "TO"}, grid.Column{Title: "TIMES", Right: true}, grid.Column{Title: "REASON"})
	if s.Failing && len(s.Runs) > 0 {
		p.Add("Next", []string{show.Command("job show", s.Runs[0].ID, namespace)})
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func colons(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
