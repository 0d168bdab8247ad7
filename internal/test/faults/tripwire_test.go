package faults

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/cairn/cairn/internal/test/testenv"
)

// fault is what happens to one write.
type fault struct {
	name             string
	arrives, crashes bool
}

var (
	none      = fault{name: "none", arrives: true}
	lostReply = fault{name: "reply lost", arrives: true}
	faults    = []fault{{name: "crash before", crashes: true}, {name: "crash after", arrives: true, crashes: true}, {name: "write lost"}, lostReply}
)

// write names one write of a story: the worker's second commit, say.
type write struct {
	actor, kind string
	n           int
}

func (w write) String() string { return fmt.Sprintf("%s %s %d", w.actor, w.kind, w.n) }

// tripwire lists the writes of a story, and gives one of them a fault.
type tripwire struct {
	target write
	fault  fault

	mu   sync.Mutex
	seen []write
}

func (t *tripwire) next(actor, kind string) fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := write{actor, kind, 1}
	for slices.Contains(t.seen, w) {
		w.n++
	}
	if t.seen = append(t.seen, w); w == t.target {
		return t.fault
	}
	return none
}

func (t *tripwire) writes() []write {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.seen)
}

// actor is a worker's or an operator's pair of connections. Once it has crashed, no step of a hand-over leaves them.
type actor struct {
	name    string
	wire    *tripwire
	nats    *nats.Conn
	redis   *redis.Client
	crashed atomic.Bool
}

func newActor(name string, env testenv.Env, wire *tripwire) *actor {
	a := &actor{name: name, wire: wire, redis: env.Redis.Connect()}
	a.nats = env.NATS.Connect(nats.SetCustomDialer(a))
	testenv.InterceptScripts(a.redis, a.script, "load", "renew", "overdue", "sweep", "stamp", "announce")
	return a
}

func (a *actor) close() {
	a.nats.Close()
	_ = a.redis.Close() // the test's end closes it again
}

// decide returns the fate of a write. The kind "" is no step of a hand-over.
func (a *actor) decide(kind string) fault {
	switch {
	case a.crashed.Load():
		return fault{}
	case kind == "":
		return none
	}
	f := a.wire.next(a.name, kind)
	if f.crashes {
		a.crashed.Store(true)
	}
	return f
}

var errInjected = errors.New("the connection broke")

func (a *actor) script(s testenv.Script) error {
	kind := s.Name
	if kind == "lines" || kind == "schedule" {
		// The verb follows the keys. Two of them only poll.
		if kind = fmt.Sprint(s.Args[3+s.Args[2].(int)]); kind == "look" || kind == "due" {
			kind = ""
		}
	}
	f := a.decide(kind)
	if !f.arrives {
		return errInjected
	}
	if err := s.Send(s.Source); err != nil || f == none {
		return err
	}
	return errInjected
}

// Dial implements nats.CustomDialer.
func (a *actor) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return natsConn{conn, a}, err
}

type natsConn struct {
	net.Conn
	actor *actor
}

// Write relies on the client's sending whole frames.
func (c natsConn) Write(data []byte) (int, error) {
	var out []byte
	for frames := bufio.NewReader(bytes.NewReader(data)); ; {
		line, err := frames.ReadString('\n')
		if err != nil {
			break
		}
		fields, kind := strings.Fields(line), ""
		var body []byte
		if fields[0] == "PUB" || fields[0] == "HPUB" {
			body = make([]byte, must(strconv.Atoi(fields[len(fields)-1]))+len("\r\n"))
			must(io.ReadFull(frames, body))
			kind = publishKind(fields[1], string(body))
		}
		f := c.actor.decide(kind)
		if f == lostReply {
			line = strings.Replace(line, nats.InboxPrefix, "nowhere.", 1)
		}
		if f.arrives {
			out = append(append(out, line...), body...)
		}
	}
	_, err := c.Conn.Write(out)
	return len(data), err
}

func publishKind(subject, body string) string {
	answer := strings.HasPrefix(subject, "$JS.ACK.")
	switch {
	case answer && strings.HasPrefix(body, "+ACK"):
		return "ack"
	case answer && strings.HasPrefix(body, "-NAK"):
		return "nak"
	case strings.HasPrefix(subject, "$JS.API.STREAM.MSG.DELETE."):
		return "delete"
	case strings.HasPrefix(subject, "$JS."):
		return ""
	case strings.Contains(subject, ".dead."):
		return "letter"
	case strings.Contains(subject, ".jobs."):
		return "wake"
	}
	return ""
}
