package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// raftGroup is a stream, or one of its consumers, as the subjects of JetStream's API name it.
type raftGroup struct{ kind, name string }

func streamGroup(stream string) raftGroup { return raftGroup{"STREAM", stream} }

func consumerGroup(stream, consumer string) raftGroup {
	return raftGroup{"CONSUMER", stream + "." + consumer}
}

// StreamLeader waits until a server that is up leads a stream, and returns it.
// After a leader is killed, it thus waits for the election.
func (n *NATS) StreamLeader(ctx context.Context, stream string) (*NATSNode, error) {
	return n.awaitLeader(ctx, streamGroup(stream))
}

// ConsumerLeader is [NATS.StreamLeader] for a consumer.
func (n *NATS) ConsumerLeader(ctx context.Context, stream, consumer string) (*NATSNode, error) {
	return n.awaitLeader(ctx, consumerGroup(stream, consumer))
}

// StepDownStream has a stream's leader hand over, and returns the new one.
func (n *NATS) StepDownStream(ctx context.Context, stream string) (*NATSNode, error) {
	return n.stepDown(ctx, streamGroup(stream))
}

// StepDownConsumer is [NATS.StepDownStream] for a consumer.
func (n *NATS) StepDownConsumer(ctx context.Context, stream, consumer string) (*NATSNode, error) {
	return n.stepDown(ctx, consumerGroup(stream, consumer))
}

func (n *NATS) awaitLeader(ctx context.Context, g raftGroup) (leader *NATSNode, err error) {
	if n.Mode == Single {
		return n.Nodes[0], nil
	}
	err = await(ctx, "a leader of "+g.name, func() (err error) {
		leader, err = n.leader(ctx, g)
		return err
	})
	return leader, err
}

func (n *NATS) leader(ctx context.Context, g raftGroup) (*NATSNode, error) {
	info, err := n.ask(ctx, g, "INFO")
	if err != nil {
		return nil, err
	}
	for _, node := range n.Nodes {
		if node.Name == info.Leader && node.Up() {
			return node, nil
		}
	}
	return nil, fmt.Errorf("its leader is %q", info.Leader)
}

func (n *NATS) stepDown(ctx context.Context, g raftGroup) (leader *NATSNode, err error) {
	if n.Mode == Single {
		return nil, errAlone
	}
	old, err := n.awaitLeader(ctx, g)
	if err != nil {
		return nil, err
	}
	var asked time.Time
	err = await(ctx, "a new leader of "+g.name, func() (err error) {
		if leader, err = n.leader(ctx, g); err != nil || leader != old {
			return err
		}
		// The old leader can win again. But it also answers for a moment after it has agreed to go.
		if time.Since(asked) > answerTime {
			asked = time.Now()
			_, err = n.ask(ctx, g, "LEADER.STEPDOWN")
		}
		return errors.Join(fmt.Errorf("it is still %s", old), err)
	})
	return leader, err
}

// ask sends a request about a group, and returns what the reply says of its servers. A group with no leader may not answer.
func (n *NATS) ask(ctx context.Context, g raftGroup, verb string) (jetstream.ClusterInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime/2)
	defer cancel()
	var reply struct {
		Cluster jetstream.ClusterInfo
		Error   *jetstream.APIError
	}
	msg, err := n.js.Conn().RequestWithContext(ctx, "$JS.API."+g.kind+"."+verb+"."+g.name, nil)
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if err == nil && reply.Error != nil {
		err = reply.Error
	}
	return reply.Cluster, err
}
