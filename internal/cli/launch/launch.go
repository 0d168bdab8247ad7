// Package launch lends cmd/worker the code behind worker.Main, which package
// worker would otherwise have to export for good.
package launch

import (
	"context"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli/servers"
	"github.com/cairn/cairn/pipeline"
)

// Worker is a worker's settings, as the command line gives them.
type Worker interface {
	// Check refuses settings that make no sense, before anything is started.
	Check() error
	// Run waits for the servers, works until ctx ends, and drains.
	Run(ctx context.Context, s *servers.Servers, log zerolog.Logger, graphs []pipeline.AnyGraph) error
}

// AddWorker adds a worker's flags to a command. Package worker sets it.
var AddWorker func(cmd *cobra.Command, where *servers.Flags) Worker
