package topology

import (
	"flag"
	"os"
	"os/exec"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// NATSServerVariable can name a nats-server program to run in place of the version in go.mod.
	NATSServerVariable = "CAIRN_TEST_NATS_SERVER"
	childVariable      = "TOPOLOGY_BE_NATS"
)

// natsCommand runs this very program as nats-server, which spares a build.
func natsCommand(args []string) (*exec.Cmd, error) {
	if program := os.Getenv(NATSServerVariable); program != "" {
		return exec.Command(program, args...), nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	return cmd, nil
}

// init takes over a child of natsCommand, so that no main or TestMain has to.
func init() {
	if os.Getenv(childVariable) == "" {
		return
	}
	flags := flag.NewFlagSet("nats-server", flag.ExitOnError)
	options, err := server.ConfigureOptions(flags, os.Args[1:], server.PrintServerAndExit, flags.PrintDefaults, server.PrintTLSHelpAndDie)
	if err != nil {
		server.PrintAndDie(err.Error())
	}
	s, err := server.NewServer(options)
	if err != nil {
		server.PrintAndDie(err.Error())
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}
