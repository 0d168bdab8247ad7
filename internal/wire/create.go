package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// clusterReplicas is the fewest that outlive the loss of a server.
	clusterReplicas = 3
	// An account that requires a limit gets streams of a quarter of its storage each, within these bounds.
	mostDefaultBytes  = 1 << 30
	leastDefaultBytes = 1 << 20
)

// createStream lets the server say whether it is a cluster. A client cannot tell:
// behind one address or a leaf node, it knows of one server however many there are.
func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) error {
	ownReplicas, ownBytes := config.Replicas == 0, config.MaxBytes == 0
	config.Replicas = cmp.Or(config.Replicas, clusterReplicas)
	for {
		_, err := js.CreateStream(ctx, config)
		switch code := codeOf(err); {
		case err == nil, errors.Is(err, jetstream.ErrStreamNameAlreadyInUse): // another process was quicker
			return nil
		case code == codeNotClustered && ownReplicas && config.Replicas > 1:
			config.Replicas = 1
		case code == codeNeedsMaxBytes && config.MaxBytes == 0:
			config.MaxBytes = defaultBytes(ctx, js, config.Replicas)
		case (code == codeNoStorage || code == codeOverStreamLimit) && ownBytes && config.MaxBytes > leastDefaultBytes:
			config.MaxBytes /= 4
		case code == codeNoPeers || code == codeNoTier:
			return fmt.Errorf("JetStream cannot keep %d copies of it (%w); start the servers that are down, "+
				"or choose another number with `cairn setup --replicas`", config.Replicas, err)
		default:
			return err
		}
	}
}

func defaultBytes(ctx context.Context, js jetstream.JetStream, replicas int) int64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a user who may not ask gets no answer
	defer cancel()
	size := int64(mostDefaultBytes)
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return size
	}
	limits := account.Limits
	if tier, ok := account.Tiers["R"+strconv.Itoa(replicas)]; ok {
		limits = tier.Limits
	}
	for _, limit := range []int64{limits.MaxStore / 4 / int64(replicas), limits.StoreMaxStreamBytes} {
		if limit > 0 {
			size = min(size, limit)
		}
	}
	return size
}
