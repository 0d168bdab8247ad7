package show

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cairn/cairn/internal/cli/term/grid"
	"github.com/cairn/cairn/progress"
)

func (p *Printer) usage(usage map[string]progress.Usage) {
	var rows [][]string
	for _, model := range slices.Sorted(maps.Keys(usage)) {
		u, row, note := usage[model], []string{model}, ""
		for _, count := range []int{u.Calls, u.Input, u.Cached, u.CacheWritten, u.Output, u.Total} {
			row = append(row, strconv.Itoa(count))
		}
		if u.Unreported > 0 {
			note = fmt.Sprintf("without those of %d of the calls, which were not reported", u.Unreported)
		}
		rows = append(rows, append(row, note))
	}
	var columns []grid.Column
	for _, title := range []string{"MODEL", "CALLS", "INPUT", "OF IT CACHED", "WRITTEN TO CACHE", "OUTPUT", "TOTAL", ""} {
		columns = append(columns, grid.Column{Title: title})
	}
	p.Table("Tokens", rows, columns...)
}
