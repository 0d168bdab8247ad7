package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// received is the cause of a context that a signal ended.
type received string

func (r received) Error() string { return "received " + string(r) }

// untilSignal returns a context that the first signal ends. A SIGINT after that
// ends the process. SIGTERM never does: supervisors and wrappers repeat it unasked.
func untilSignal() context.Context {
	names := map[os.Signal]received{os.Interrupt: "SIGINT", syscall.SIGTERM: "SIGTERM"}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		cancel(names[<-signals])
		for again := range signals {
			if again == os.Interrupt {
				fmt.Fprintf(os.Stderr, "%v while stopping; exiting at once\n", names[again])
				os.Exit(1)
			}
		}
	}()
	return ctx
}
