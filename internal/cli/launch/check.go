package launch

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/cli/term"
	"github.com/cairn/cairn/jobs"
)

// Stranded is an unfinished job that a worker's graphs could not carry on.
type Stranded struct {
	ID     string      `json:"id"`
	Graph  string      `json:"graph"`
	Queue  string      `json:"queue"`
	Status jobs.Status `json:"status"`
	Reason string      `json:"reason"`
}

// RunCheck is --check. Unlike a worker, it fails at once if a server is unreachable.
func (f *Flags) RunCheck(cmd *cobra.Command, newWorker func(Settings) (Worker, error)) error {
	s, err := f.where.Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer s.Close()
	settings := f.settings()
	settings.NATS, settings.Redis = s.NATS, s.Redis
	w, err := newWorker(settings)
	if err != nil {
		return err
	}
	found, out := 0, cmd.OutOrStdout()
	for job, err := range w.Check(cmd.Context()) {
		if err != nil {
			return err
		}
		if found++; cli.JSON(cmd) {
			err = cli.PrintJSON(out, job)
		} else {
			_, err = fmt.Fprintln(out, term.Visible(fmt.Sprintf("%s (%s, %s): %s", job.ID, job.Graph, job.Status, job.Reason)))
		}
		if err != nil {
			return err
		}
	}
	queues := strings.Join(settings.Queues, ", ")
	if found > 0 {
		return fmt.Errorf("these graphs could not carry on %d of the unfinished jobs in %s", found, queues)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "These graphs can carry on every unfinished job in %s.\n", queues)
	return nil
}
