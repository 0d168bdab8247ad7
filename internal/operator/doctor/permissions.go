package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/handover"
	"github.com/cairn/cairn/internal/store"
	"github.com/cairn/cairn/internal/wire"
)

// Role is what a user of the servers is there for.
type Role struct {
	// Queues and Graph are a worker's, or any one of its graphs. Without them, the role is an operator's.
	Queues []string
	Graph  string
	// Orders says that one of the worker's graphs has an order.
	Orders bool
}

// permission is a subject that a role publishes or subscribes to. Without a vital one, jobs stall.
type permission struct {
	subject, purpose string
	subscribe, vital bool
}

// Permissions names those that the role's users lack. Any that is a danger stops its work.
func Permissions(ctx context.Context, c *handover.Client, client redis.UniversalClient, role Role) ([]Finding, error) {
	inRedis, errRedis := redisPermissions(ctx, c.Store, client, role)
	inNATS, errNATS := natsPermissions(ctx, c.Conn, role.permissions(c))
	return append(inRedis, inNATS...), errors.Join(errRedis, errNATS)
}

func redisPermissions(ctx context.Context, s *store.Store, client redis.UniversalClient, role Role) ([]Finding, error) {
	rules, err := s.Denied(ctx, role.Queues == nil)
	r := report{subject: "the Redis user"}
	for _, rule := range rules {
		severity, outcome := Danger, ""
		switch rule {
		case "+info":
			severity, outcome = Warning, ", so Cairn sees neither replicas to wait for nor memory running out"
		case "+wait":
			outcome = ", which is needed where Redis has replicas"
			if info, _ := store.ReadInfo(client.Info(ctx, "replication")); info.Number("connected_slaves") == 0 { // Examine reports a failure
				severity = Warning
			}
		}
		r.add(severity, rule, "it lacks the permission "+rule+outcome, "run `ACL SETUSER NAME "+rule+"`, and put the same in the ACL file")
	}
	return r.findings, err
}

func (role Role) permissions(c *handover.Client) []permission {
	ns, api, graph := c.Namespace, wire.APIPrefix(c.JS), cmp.Or(role.Graph, "GRAPH")
	jobs, dead := ns.JobsStream(), ns.DeadStream()
	all := []permission{
		{subject: c.Conn.NewInbox(), purpose: "get replies; see --nats-inbox", subscribe: true, vital: true},
		{subject: api + "STREAM.INFO." + jobs, purpose: "find the job stream", vital: true},
		{subject: api + "STREAM.INFO." + dead, purpose: "find the dead-letter stream", vital: true},
		{subject: api + "STREAM.MSG.GET." + dead, purpose: "read dead letters", vital: true},
		{subject: api + "STREAM.MSG.DELETE." + dead, purpose: "delete dead letters", vital: true},
		{subject: ns.API("get"), purpose: "answer producers", subscribe: true},
		{subject: ns.TaskAPI("take"), purpose: "answer takers", subscribe: true},
		{subject: ns.TaskNotice("TASK"), purpose: "tell takers of a task at once"},
		{subject: ns.TaskNotice("TASK"), purpose: "hear of a task at once", subscribe: true},
		{subject: ns.Event(graph, "JOB", "KIND"), purpose: "publish events"},
		{subject: string(ns) + ".results.SUBJECT", purpose: "send results"},
		{subject: ns.CancelNotice(), purpose: "stop a cancelled job at once"},
	}
	signals := ns.SignalsStream()
	for _, subject := range []string{
		api + "STREAM.INFO." + signals, api + "STREAM.MSG.GET." + signals, api + "CONSUMER.INFO." + signals + "." + wire.SignalConsumer,
		api + "CONSUMER.MSG.NEXT." + signals + "." + wire.SignalConsumer, "$JS.ACK." + signals + "." + wire.SignalConsumer + ".0.0.0.0.0",
	} {
		all = append(all, permission{subject: subject, purpose: "deliver signals"})
	}
	queues, worker := role.Queues, role.Queues != nil
	if worker {
		all = append(all, permission{subject: ns.CancelNotice(), purpose: "hear of cancels at once", subscribe: true},
			permission{subject: ns.WatchNotice(), purpose: "hear who watches a job", subscribe: true})
	} else {
		queues = []string{wire.DefaultQueue}
		all = append(all, permission{subject: api + "INFO", purpose: "read the account's limits"},
			permission{subject: api + "STREAM.MSG.GET." + jobs, purpose: "list the jobs that no worker has fetched"},
			permission{subject: api + "STREAM.MSG.DELETE." + jobs, purpose: "erase a job that still has a message"},
			permission{subject: api + "CONSUMER.LIST." + jobs, purpose: "list queues", vital: true},
			permission{subject: api + "CONSUMER.CREATE." + dead + ".NAME", purpose: "list dead letters", vital: true},
			permission{subject: api + "CONSUMER.MSG.NEXT." + dead + ".NAME", purpose: "list dead letters", vital: true})
	}
	if role.Orders {
		all = append(all, permission{subject: api + "STREAM.MSG.GET." + jobs, purpose: "keep jobs in order", vital: true},
			permission{subject: api + "STREAM.MSG.DELETE." + jobs, purpose: "keep jobs in order", vital: true})
	}
	for _, queue := range queues {
		all = append(all,
			permission{subject: ns.Job(wire.Lane(queue), graph), purpose: "wake jobs", vital: worker},
			permission{subject: ns.Dead(queue, graph, "JOB"), purpose: "store dead letters", vital: worker},
			permission{subject: "$JS.ACK." + jobs + "." + queue + ".0.0.0.0.0", purpose: "answer messages", vital: worker},
			permission{subject: api + "CONSUMER.INFO." + jobs + "." + queue, purpose: "find the queue", vital: worker})
		if worker {
			all = append(all, permission{subject: api + "CONSUMER.MSG.NEXT." + jobs + "." + queue, purpose: "fetch jobs", vital: true},
				permission{subject: api + "CONSUMER.MSG.NEXT." + jobs + "." + string(wire.LaneOf(queue, wire.High)), purpose: "fetch jobs that have a priority"})
		}
	}
	return all
}

// natsPermissions tries each subject, since a server tells a user nothing of its permissions.
func natsPermissions(ctx context.Context, conn *nats.Conn, all []permission) ([]Finding, error) {
	r := report{subject: "the NATS user"}
	inbox := permission{subject: conn.NewInbox(), purpose: "reply to producers"}
	var traced nats.Header
	for _, p := range append([]permission{inbox}, all...) {
		// An empty message is harmless to JetStream's own subjects and to an unused inbox. It would reach others' subscribers.
		if traced == nil && !p.subscribe && p != inbox && !strings.HasPrefix(p.subject, "$JS.") {
			continue
		}
		denied, err := p.try(ctx, conn, traced)
		severity, verb := Warning, "publish"
		if p.vital {
			severity = Danger
		}
		if p.subscribe {
			verb = "subscribe"
		}
		switch {
		case err != nil:
			return r.findings, err
		case denied:
			r.add(severity, verb, fmt.Sprintf("it may not %s to %s, which it needs to %s", verb, p.subject, p.purpose),
				"give it the permissions of its role in docs/security.md")
		case p == inbox && atLeast(conn.ConnectedServerVersion(), 2, 11):
			traced = nats.Header{"Nats-Trace-Dest": {inbox.subject}, "Nats-Trace-Only": {"true"}} // such a message reaches nobody
		}
	}
	return r.findings, nil
}

// try does what the permission allows. A refusal is a notice that answers no request, so it has come once a ping has returned.
func (p permission) try(ctx context.Context, conn *nats.Conn, header nats.Header) (denied bool, err error) {
	before := conn.LastError()
	if p.subscribe {
		var subscription *nats.Subscription
		if subscription, err = conn.SubscribeSync(p.subject); err == nil {
			err = subscription.Unsubscribe()
		}
	} else {
		err = conn.PublishMsg(&nats.Msg{Subject: p.subject, Header: header})
	}
	err = cmp.Or(err, conn.FlushWithContext(ctx))
	_, tail, _ := strings.Cut(p.subject, ".API.") // the server maps a domain's prefix away before it checks
	last := conn.LastError()
	return !errors.Is(last, before) && errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), cmp.Or(tail, p.subject)), err
}

// atLeast compares a version such as "7.2.4". One that cannot be read is too old.
func atLeast(version string, major, minor int) bool {
	has := make([]int, 2)
	_, err := fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has, []int{major, minor}) >= 0
}
