package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/nats-io/nats.go/jetstream"
)

// AwaitWhole waits until every server is healthy, and each stream and consumer has a leader whose
// replicas have caught up. It restarts and thaws nothing, and fails at once if that is needed.
func (n *NATS) AwaitWhole(ctx context.Context) error {
	for _, node := range n.Nodes {
		if !node.Up() {
			return fmt.Errorf("%s is killed or frozen", node)
		}
	}
	return await(ctx, "NATS to be whole", func() error { return n.whole(ctx) })
}

func (n *NATS) whole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	for _, node := range n.Nodes {
		if err := node.get(ctx, "/healthz", new(any)); err != nil {
			return err
		}
	}
	if n.Mode == Single {
		return nil
	}
	if err := n.metaWhole(ctx); err != nil {
		return err
	}
	groups, err := n.groups(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		info, err := n.ask(ctx, g, "INFO")
		if err == nil {
			err = caughtUp(info)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
	}
	return nil
}

// metaWhole checks the group that places streams. Until its leader has heard from every server, it refuses three replicas.
func (n *NATS) metaWhole(ctx context.Context) error {
	for _, node := range n.Nodes {
		var jsz struct {
			Meta jetstream.ClusterInfo `json:"meta_cluster"`
		}
		if err := node.get(ctx, "/jsz", &jsz); err != nil {
			return err
		}
		if jsz.Meta.Leader == node.Name && len(jsz.Meta.Replicas) == len(n.Nodes)-1 {
			return caughtUp(jsz.Meta)
		}
	}
	return fmt.Errorf("no server leads all %d", len(n.Nodes))
}

func (n *NATS) groups(ctx context.Context) ([]raftGroup, error) {
	var groups []raftGroup
	names := n.js.StreamNames(ctx)
	for name := range names.Name() {
		stream, err := n.js.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		groups = append(groups, streamGroup(name))
		consumers := stream.ConsumerNames(ctx)
		for consumer := range consumers.Name() {
			groups = append(groups, consumerGroup(name, consumer))
		}
		if err := consumers.Err(); err != nil {
			return nil, fmt.Errorf("the consumers of %s: %w", name, err)
		}
	}
	return groups, names.Err()
}

func caughtUp(info jetstream.ClusterInfo) error {
	if info.Leader == "" {
		return fmt.Errorf("group %q has no leader", info.Name)
	}
	for _, replica := range info.Replicas {
		if !replica.Current || replica.Offline {
			return fmt.Errorf("%s is behind %s", replica.Name, info.Leader)
		}
	}
	return nil
}

// get reads a page of the server's monitoring port.
func (n *NATSNode) get(ctx context.Context, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+loopback(n.monitor.number)+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s with %s", n, path, body)
	}
	return json.Unmarshal(body, into)
}
