package pipeline

import (
	"time"

	"github.com/cairn/cairn/internal/base/names"
	"github.com/cairn/cairn/internal/schedule"
	"github.com/cairn/cairn/internal/typed"
)

// Schedule says when a graph's jobs start by themselves. Set Cron or Every.
type Schedule struct {
	// Cron has five fields, such as "30 2 * * *", and goes by the clocks of Zone, such as "Europe/Berlin". The default zone is UTC.
	Cron, Zone string
	// Every is whole seconds. Its times are its multiples, counted from 1970.
	Every time.Duration
	// Jitter delays each run by up to that much.
	Jitter time.Duration
	// Overlap is what happens when a run is due and an earlier one is unfinished: "skip", which is the default, "queue" or "allow".
	Overlap string
	// CatchUp is which of the runs that an outage has missed are made up: "latest", which is the default, "all" or "none".
	CatchUp string
	// Queue is by default "default", and Priority jobs.Normal.
	Queue    string
	Priority names.Priority
}

// Schedule starts the graph's jobs by the clock, with this input. The schedule is named GRAPH/NAME.
// Workers store it as they start, and stop it once
// none of them declares it. A node finds its run's time in [Task]. Package schedules makes them at run time.
func (g *Graph[S]) Schedule(name string, s Schedule, input S) {
	edited := g.def.Edit()
	encoded, err := typed.EncodeState(&input)
	if err != nil {
		g.def.Mistake("", "schedule %q: %v", name, err)
	}
	edited.Schedules = append(edited.Schedules, schedule.Spec{
		Name: edited.Name + "/" + name, Graph: edited.Name, Cron: s.Cron, Zone: s.Zone, Every: s.Every, Jitter: s.Jitter,
		Overlap: s.Overlap, CatchUp: s.CatchUp, Queue: s.Queue, Priority: string(s.Priority), Input: encoded,
	}.WithDefaults())
}
