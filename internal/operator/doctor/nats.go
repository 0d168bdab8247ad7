package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cairn/cairn/internal/wire"
)

func examineNATS(ctx context.Context, js jetstream.JetStream, ns wire.Namespace, needs Needs) (all []Finding, err error) {
	for _, role := range []streamRole{
		{ns.JobsStream(), "jobs", jetstream.WorkQueuePolicy},
		{ns.DeadStream(), "dead letters", jetstream.LimitsPolicy},
	} {
		stream, err := js.Stream(ctx, role.name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			r := report{subject: "stream " + role.name}
			r.add(Unchecked, "stream", "it does not exist yet", "run `cairn setup` or start a worker; if one has run, check --namespace")
			all = append(all, r.findings...)
			continue
		} else if err != nil {
			return all, wire.StreamError(role.name, err)
		}
		all = append(all, judgeStream(role, stream.CachedInfo())...)
		if role.retention != jetstream.WorkQueuePolicy {
			continue
		}
		all = append(all, judgeSources(stream.CachedInfo().Config)...)
		consumers, err := readConsumers(ctx, stream, needs.Queues)
		for _, c := range consumers {
			all = append(all, judgeConsumer(role.name, c.Name, c.Config)...)
		}
		if err != nil {
			return all, fmt.Errorf("the consumers of stream %s: %w", role.name, err)
		}
	}
	// A worker runs without this stream, and so without the permission to ask about it.
	if len(needs.Queues) == 0 {
		all = append(all, examineSignals(ctx, js, ns)...)
	}
	return all, nil
}

func examineSignals(ctx context.Context, js jetstream.JetStream, ns wire.Namespace) []Finding {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a user who may not ask gets no answer
	defer cancel()
	role := streamRole{ns.SignalsStream(), "signals", jetstream.WorkQueuePolicy}
	stream, err := js.Stream(ctx, role.name)
	if err == nil {
		return judgeStream(role, stream.CachedInfo())
	}
	r := report{subject: "stream " + role.name}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		r.add(Unchecked, "stream", "it does not exist yet, so no signal can be sent", "run `cairn setup`")
	} else {
		r.add(Unchecked, "stream", "it cannot be read: "+wire.WithDenial(js.Conn(), err).Error(), "give the user the permissions of its role in docs/security.md")
	}
	return r.findings
}

// readConsumers returns those of the named queues that have one, or all if none is named.
func readConsumers(ctx context.Context, stream jetstream.Stream, queues []string) (found []*jetstream.ConsumerInfo, err error) {
	if len(queues) == 0 {
		consumers := stream.ListConsumers(ctx)
		for c := range consumers.Info() {
			found = append(found, c)
		}
		return found, consumers.Err()
	}
	for _, queue := range queues {
		if c, err := stream.Consumer(ctx, queue); err == nil {
			found = append(found, c.CachedInfo())
		} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return found, err
		}
	}
	return found, nil
}

// streamRole is what Cairn uses a stream for.
type streamRole struct {
	name, holds string
	retention   jetstream.RetentionPolicy
}

func judgeStream(role streamRole, info *jetstream.StreamInfo) []Finding {
	r, c := report{subject: "stream " + role.name}, info.Config
	// A lone server with leaf nodes calls itself a cluster of its own name.
	clustered := info.Cluster != nil && info.Cluster.Name != "" && info.Cluster.Name != info.Cluster.Leader
	edit := func(flag string) string { return fmt.Sprintf("run `nats stream edit %s %s`", role.name, flag) }
	recreate := fmt.Sprintf("this cannot be edited: once the stream is empty, run `nats stream rm %s` and `cairn setup`", role.name)
	if c.Discard == jetstream.DiscardOld {
		r.loses("discard", "discard is old: at a limit it drops the oldest "+role.holds+" and tells nobody", edit("--discard=new"))
	}
	if c.MaxAge > 0 {
		r.loses("max_age", fmt.Sprintf("max_age is %s: it deletes %s that are older, whatever their state", c.MaxAge, role.holds), edit("--max-age=0"))
	}
	if c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject {
		r.loses("max_msgs_per_subject", fmt.Sprintf("max_msgs_per_subject is %d: beyond that it drops the oldest %s", c.MaxMsgsPerSubject, role.holds),
			edit("--max-msgs-per-subject=-1"))
	}
	if c.Storage == jetstream.MemoryStorage {
		r.loses("storage", "storage is memory: a restart loses its "+role.holds, recreate)
	}
	if c.PersistMode == jetstream.AsyncPersistMode {
		r.loses("persist_mode", "persist_mode is async: a crash loses "+role.holds+" that were acknowledged", recreate)
	}
	if c.Retention != role.retention {
		r.loses("retention", fmt.Sprintf("retention is %s, not %s: %s are dropped too soon, or never", c.Retention, role.retention, role.holds), recreate)
	}
	if c.DenyDelete && role.retention == jetstream.LimitsPolicy {
		r.add(Danger, "deny_delete", "deny_delete is set: no replay or discard can remove its entry", recreate)
	}
	if c.MaxMsgs > 0 && int64(info.State.Msgs) >= c.MaxMsgs {
		r.add(Warning, "max_msgs", fmt.Sprintf("it holds its limit of %d %s, and takes no more", c.MaxMsgs, role.holds), edit("--max-msgs=-1"))
	}
	if c.MaxBytes > 0 && int64(info.State.Bytes) >= c.MaxBytes/10*9 {
		r.add(Warning, "max_bytes", fmt.Sprintf("it holds %d of its %d bytes, and takes no %s beyond that", info.State.Bytes, c.MaxBytes, role.holds),
			edit(fmt.Sprint("--max-bytes=", 2*c.MaxBytes)))
	}
	if clustered && c.Replicas < 3 {
		r.add(Warning, "num_replicas", fmt.Sprintf("num_replicas is %d in a cluster: the loss of one server can stop it", c.Replicas), edit("--replicas=3"))
	}
	return r.findings
}

func judgeConsumer(stream, name string, c jetstream.ConsumerConfig) []Finding {
	r := report{subject: "consumer " + name}
	// Only a new consumer brings back the messages that an old one gave up on.
	recreate := fmt.Sprintf("run `nats consumer rm %s %s`; workers create it again, unpaused, and no job is lost", stream, name)
	if c.MaxDeliver > 0 {
		r.loses("max_deliver", fmt.Sprintf("max_deliver is %d: waits and deploys count as deliveries, and after the last a job is stranded with no dead letter", c.MaxDeliver), recreate)
	}
	if len(c.BackOff) > 0 {
		r.add(Danger, "backoff", "backoff is set: it replaces the ack wait and distorts every retry's delay", recreate)
	}
	if c.AckPolicy != jetstream.AckExplicitPolicy {
		r.loses("ack_policy", fmt.Sprintf("ack_policy is %s: jobs count as done before they are", c.AckPolicy), recreate)
	}
	if c.MaxAckPending > 0 {
		r.add(Warning, "max_ack_pending", fmt.Sprintf("max_ack_pending is %d: the queue stops once that many jobs run or wait", c.MaxAckPending),
			fmt.Sprintf("run `nats consumer edit %s %s --max-pending=-1`", stream, name))
	}
	if c.InactiveThreshold > 0 {
		r.add(Warning, "inactive_threshold", fmt.Sprintf("inactive_threshold is %s: with no worker the consumer is deleted, and a pause with it", c.InactiveThreshold), recreate)
	}
	return r.findings
}
