package store

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Redis replicates after it replies, so a failover can lose a write that it has acknowledged. Counting one
// replica is no cure: Sentinel promotes one while the old primary still takes writes and feeds the others.
// So a write counts only once every replica that is in sync has it.
//
// To its primary, a replica that was promoted looks like one that died. The roster of replicas is therefore kept
// in Redis, where a process that has just started finds it too, and a replica is asked before it is struck off.

const (
	// silencePatience is how long writes wait for a replica that neither confirms them nor says why.
	silencePatience = 2 * time.Second
	// returnPatience is how long they wait for one that is on its way back. If its primary was down,
	// Sentinel may have chosen it already, and promotes it although the primary has returned.
	returnPatience = 5 * time.Second
	// probation is how long writes wait for the client to hear of a failover, where the roster may lack the replica that was promoted.
	probation = 3 * time.Second
	// promotionPatience is how long they wait for the client to turn to a replica that was promoted.
	// It ends because one may have been detached for good, by hand.
	promotionPatience = 30 * time.Second
)

// replication is a primary's account of its replicas.
type replication struct {
	id     string // changes when a server restarts or is promoted
	parent string // the id of the primary from which it was promoted
	offset int64
	// online has the offset that each replica has confirmed, by address. loading has those that are being sent a snapshot.
	online  map[string]int64
	loading map[string]bool
	// alone says that it has had no replica lately, so that it has none that could be promoted.
	alone bool
}

func (i Info) replication() replication {
	r := replication{
		id: i["master_replid"], parent: i["master_replid2"], offset: i.Number("master_repl_offset"),
		online: map[string]int64{}, loading: map[string]bool{},
	}
	for _, replica := range i.replicas() {
		if addr := net.JoinHostPort(replica["ip"], replica["port"]); replica["state"] == "online" {
			r.online[addr] = replica.Number("offset")
		} else {
			r.loading[addr] = true
		}
	}
	r.alone = !i.Replicated()
	return r
}

func (i Info) replicas() (all []Info) {
	for n := range i.Number("connected_slaves") {
		replica := Info{}
		for pair := range strings.SplitSeq(i["slave"+strconv.FormatInt(n, 10)], ",") {
			name, value, _ := strings.Cut(pair, "=")
			replica[name] = value
		}
		all = append(all, replica)
	}
	return all
}

// LiveReplicas leaves out those that hang. Each reports once a second, and stays listed for a minute after it stops.
func (i Info) LiveReplicas() int {
	return len(slices.DeleteFunc(i.replicas(), func(replica Info) bool { return replica.Number("lag") > 3 }))
}

// Replicated reports whether the server has a replica, or has had one within its repl-backlog-ttl.
func (i Info) Replicated() bool {
	return i.Number("connected_slaves") > 0 || i["repl_backlog_active"] == "1"
}

// roster has the replicas that could be promoted, by address.
type roster map[string]rosterEntry

type rosterEntry struct {
	primary string // the id of the last that had it online
	behind  int64  // the offset that it must reach to be in sync again, or 0 if it is, or leads
}

// leads marks the entry of the primary itself. For about ten seconds after a failover, Sentinel leaves the
// old primary as it was, and another failover promotes it if there is no better replica.
const leads = -1

// readRoster returns the entries whose primary is this one, under its id or an earlier one.
func readRoster(stored map[string]string, ours func(id string) bool) roster {
	r := roster{}
	for addr, entry := range stored {
		if id, offset, _ := strings.Cut(entry, " "); ours(id) {
			behind, _ := strconv.ParseInt(offset, 10, 64) // a damaged entry is waited for
			r[addr] = rosterEntry{id, behind}
		}
	}
	return r
}

// changes is the batch for lua/fields.lua that stores the roster, or nil if it is stored.
func (r roster) changes(stored map[string]string) []any {
	var gone, set []any
	for addr := range stored {
		if _, kept := r[addr]; !kept {
			gone = append(gone, addr)
		}
	}
	for addr, e := range r {
		if entry := e.primary + " " + strconv.FormatInt(e.behind, 10); stored[addr] != entry {
			set = append(set, addr, entry)
		}
	}
	if len(gone)+len(set) == 0 {
		return nil
	}
	return slices.Concat([]any{len(gone)}, gone, set)
}

// inSync counts the replicas that WAIT can count on.
func (r roster) inSync(now replication) (n int) {
	for addr := range now.online {
		if r[addr].behind == 0 {
			n++
		}
	}
	return n
}

// awaited brings the roster up to date, and returns the replicas that keep a write from counting.
// The write is at or before an offset, and WAIT has found it on a number of replicas.
func (r roster) awaited(now replication, offset int64, confirmed int) (addrs []string) {
	for addr, reached := range now.online {
		if e := r[addr]; e.primary != now.id || reached >= e.behind {
			r[addr] = rosterEntry{primary: now.id}
		}
	}
	for addr, e := range r {
		reached, online := now.online[addr]
		lacks := confirmed < len(now.online) && (reached < offset || offset == 0) // some proxies give no offsets
		if !online && e != (rosterEntry{now.id, leads}) || e.behind == 0 && lacks {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// fate is what has become of a replica that is awaited.
type fate int

const (
	silent    fate = iota // it does not answer
	gone                  // it is down, or has nothing to do with this primary any more
	itself                // it is this primary
	following             // it is, or tries to be, this primary's replica
	locked                // it is up, but will not say
	promoted              // or, if it was the primary, it still is one
)

// fateOf reads a replica's own account.
func fateOf(replica Info, e rosterEntry, now replication) fate {
	master, parent := replica["role"] == "master", replica["master_replid2"]
	switch ours := replica["master_replid"] == now.id; {
	case master && ours:
		return itself
	case master && (e.behind == leads || parent == e.primary || parent == now.id):
		return promoted
	case master, !ours && replica["master_link_status"] == "up":
		return gone
	}
	return following
}

// patience is how long writes wait for a replica.
func (f fate) patience(addr string, e rosterEntry, now replication) time.Duration {
	_, online := now.online[addr]
	switch {
	case f == silent:
		return silencePatience
	case (f == gone || f == itself) && (e.behind == leads || !online):
		return 0
	case e.behind == leads:
		return promotionPatience
	case f == promoted, f == locked && !online && !now.loading[addr]:
		return promotionPatience
	case online:
		return silencePatience
	}
	return returnPatience
}
