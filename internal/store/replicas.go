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
	// promotionPatience is how long they wait for the client to turn to a replica that was promoted.
	// It ends because one may have been detached for good, by hand.
	promotionPatience = 30 * time.Second
)

// replication is a primary's account of its replicas.
type replication struct {
	id     string // changes when a server restarts or is promoted
	offset int64
	// online has the offset that each replica has confirmed, by address. loading has those that are being sent a snapshot.
	online  map[string]int64
	loading map[string]bool
	// alone says that it has had no replica lately, so that it has none that could be promoted.
	alone bool
}

func (i Info) replication() replication {
	r := replication{id: i["master_replid"], offset: i.Number("master_repl_offset"), online: map[string]int64{}, loading: map[string]bool{}}
	for n := range i.Number("connected_slaves") {
		replica := Info{}
		for pair := range strings.SplitSeq(i["slave"+strconv.FormatInt(n, 10)], ",") {
			name, value, _ := strings.Cut(pair, "=")
			replica[name] = value
		}
		if addr := net.JoinHostPort(replica["ip"], replica["port"]); replica["state"] == "online" {
			r.online[addr] = replica.Number("offset")
		} else {
			r.loading[addr] = true
		}
	}
	r.alone = !i.Replicated()
	return r
}

// Replicated reports whether the server has a replica, or has had one within its repl-backlog-ttl.
func (i Info) Replicated() bool {
	return i.Number("connected_slaves") > 0 || i["repl_backlog_active"] == "1"
}

// roster has, by address, the offset that each replica must reach to be in sync again, or 0 if it is.
type roster map[string]int64

// readRoster leaves out the entries of other primaries, which came along in a failover or a reshard.
func readRoster(stored map[string]string, id string) roster {
	r := roster{}
	for addr, entry := range stored {
		if owner, behind, _ := strings.Cut(entry, " "); owner == id {
			r[addr], _ = strconv.ParseInt(behind, 10, 64) // a damaged entry is waited for
		}
	}
	return r
}

// changes is the batch for lua/fields.lua that stores the roster, or nil if it is stored.
func (r roster) changes(stored map[string]string, id string) []any {
	var gone, set []any
	for addr := range stored {
		if _, kept := r[addr]; !kept {
			gone = append(gone, addr)
		}
	}
	for addr, behind := range r {
		if entry := id + " " + strconv.FormatInt(behind, 10); stored[addr] != entry {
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
		if r[addr] == 0 {
			n++
		}
	}
	return n
}

// awaited brings the roster up to date, and returns the replicas that keep a write from counting.
// The write is at or before an offset, and WAIT has found it on a number of replicas.
func (r roster) awaited(now replication, offset int64, confirmed int) (addrs []string) {
	for addr, reached := range now.online {
		if reached >= r[addr] {
			r[addr] = 0
		}
	}
	for addr, behind := range r {
		reached, online := now.online[addr]
		switch {
		case now.loading[addr]:
			delete(r, addr)
		case !online:
			addrs = append(addrs, addr)
		case behind == 0 && confirmed < len(now.online) && (reached < offset || offset == 0): // some proxies give no offsets
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// fate is what has become of a replica that is awaited.
type fate int

const (
	silent   fate = iota // it does not answer
	harmless             // it is down, or still a replica
	locked               // it is up, but will not say
	promoted
)

// patience is how long writes wait for a replica. linked says that its primary still lists it.
func (f fate) patience(linked bool) time.Duration {
	switch {
	case f == promoted, f == locked && !linked:
		return promotionPatience
	case f == harmless && !linked:
		return 0
	}
	return silencePatience
}
