package topology

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a lone JetStream server, or a cluster of three.
type NATS struct {
	Mode  Mode
	Nodes []*NATSNode

	js jetstream.JetStream
}

// NATSNode is one server. Its Name is the one that JetStream reports.
type NATSNode struct {
	*Process
	monitor port
}

// URL is the address of this server alone.
func (n *NATSNode) URL() string { return "nats://" + n.Addr() }

func (n *NATSNode) routeURL() string { return "nats://" + loopback(n.port.number+peerOffset) }

// StartNATS starts the servers of a mode with their data under dir, and returns
// once streams can be made. args go to each server. See also [NATSServerVariable].
func StartNATS(ctx context.Context, dir string, mode Mode, args ...string) (*NATS, error) {
	size := map[Mode]int{Single: 1, Cluster: 3}[mode]
	if size == 0 {
		return nil, fmt.Errorf("there is no NATS mode %q", mode)
	}
	n := &NATS{Mode: mode}
	if err := n.start(ctx, dir, size, args); err != nil {
		n.Stop()
		return nil, err
	}
	return n, nil
}

func (n *NATS) start(ctx context.Context, dir string, size int, args []string) error {
	for i := range size {
		p, err := newProcess(dir, fmt.Sprint("nats-", i))
		if err != nil {
			return err
		}
		node := &NATSNode{Process: p}
		if node.monitor, err = reservePort(); err != nil {
			p.stop()
			return err
		}
		p.command = func(context.Context) (*exec.Cmd, error) { return natsCommand(slices.Concat(n.args(node), args)) }
		p.ready = func(context.Context) error { return nil } // it opens its port last
		n.Nodes = append(n.Nodes, node)
	}
	for _, node := range n.Nodes {
		if err := node.Restart(ctx); err != nil {
			return err
		}
	}
	// The pings take this connection off a frozen server.
	conn, err := n.Connect(nats.PingInterval(time.Second), nats.Timeout(answerTime), nats.RetryOnFailedConnect(true))
	if err != nil {
		return err
	}
	if n.js, err = jetstream.New(conn); err != nil {
		conn.Close()
		return err
	}
	return n.AwaitWhole(ctx)
}

func (n *NATS) args(node *NATSNode) []string {
	args := []string{
		"--name", node.Name, "--addr", host, "--port", strconv.Itoa(node.port.number),
		"--http_port", strconv.Itoa(node.monitor.number), "--jetstream", "--store_dir", node.Dir,
	}
	if n.Mode == Single {
		return args
	}
	return append(args, "--cluster_name", "test", "--cluster", node.routeURL(), "--routes", n.join((*NATSNode).routeURL))
}

func (n *NATS) join(url func(*NATSNode) string) string {
	var urls []string
	for _, node := range n.Nodes {
		urls = append(urls, url(node))
	}
	return strings.Join(urls, ",")
}

// URL names every server, with commas. It is the value for --nats.
func (n *NATS) URL() string { return n.join((*NATSNode).URL) }

// Flags are the arguments with which Cairn's commands reach this NATS.
func (n *NATS) Flags() []string { return []string{"--nats", n.URL()} }

// Connect returns a connection that reconnects for ever. The caller closes it.
func (n *NATS) Connect(options ...nats.Option) (*nats.Conn, error) {
	defaults := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond), nats.Timeout(patience)}
	return nats.Connect(n.URL(), append(defaults, options...)...)
}

// Stop kills every server for good. The caller removes the folder.
func (n *NATS) Stop() {
	if n.js != nil {
		n.js.Conn().Close()
	}
	for _, node := range n.Nodes {
		node.stop()
		node.monitor.release()
	}
}
