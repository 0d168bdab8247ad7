package outbound

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/cairn/cairn/failure"
)

// reach is the addresses that a request may go to.
type reach int

const (
	anywhere reach = iota
	// publicHosts is for a URL that only hosts: public allows.
	publicHosts
	// These two are for a redirect in a graph without hosts, by where it came from.
	fromPublic
	fromPrivate
)

func (r reach) allows(a netip.Addr) bool {
	if r == fromPrivate {
		return !isLinkLocal(a)
	}
	return isPublic(a)
}

func (r reach) refusal(host string) error {
	switch r {
	case fromPublic:
		return &failure.Error{
			Class: failure.Invalid, Message: "a public address redirected to one that is not; list its host under hosts to allow that",
			Err: fmt.Errorf("%s has no public address", host),
		}
	case fromPrivate:
		return &failure.Error{Class: failure.Invalid, Message: "redirected to a link-local address", Err: fmt.Errorf("that of %s", host)}
	}
	return refused(fmt.Errorf("%s has no public address", host))
}

func refused(why error) error {
	return &failure.Error{Class: failure.Invalid, Message: "the graph's hosts do not allow this URL", Err: why}
}

func (n Network) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal}, nil
	}
	return n.Lookup(ctx, "ip", host)
}

// dialWithin dials the very address it checked, so DNS cannot change its answer in between.
func (n Network) dialWithin(ctx context.Context, r reach, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := n.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	err = r.refusal(host)
	for _, a := range addresses {
		if !r.allows(a) {
			continue
		}
		var conn net.Conn
		if conn, err = n.Dial(ctx, network, net.JoinHostPort(a.Unmap().String(), port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// checkForProxy is the guard for a redirect that a proxy will dial. A name that only the proxy can resolve is left to it.
func (n Network) checkForProxy(ctx context.Context, r reach, host string) error {
	addresses, _ := n.resolve(ctx, host)
	if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !r.allows(a) }) {
		return r.refusal(host)
	}
	return nil
}

// reachAfter says where a redirect from a host may lead. peer is the address that answered, or nil if that is not known.
func (n Network) reachAfter(ctx context.Context, host string, peer *net.TCPAddr) reach {
	var addresses []netip.Addr
	if peer != nil {
		addresses = []netip.Addr{peer.AddrPort().Addr()}
	} else {
		addresses, _ = n.resolve(ctx, host) // with none, it counts as public
	}
	if len(addresses) == 0 || slices.ContainsFunc(addresses, isPublic) {
		return fromPublic
	}
	return fromPrivate
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	// metadataServices are those of AWS, Google, Azure and Alibaba that are not at a link-local address.
	metadataServices = []netip.Addr{
		netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("fd20:ce::254"), netip.MustParseAddr("168.63.129.16"), netip.MustParseAddr("100.100.100.200"),
	}
	// reserved is what netip counts as global unicast, though the internet does not route it.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier NAT, and many clusters
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.0.2.0/24"),
		netip.MustParsePrefix("192.88.99.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"), // Teredo among others
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("2002::/16"), // 6to4, which can wrap a private address
		netip.MustParsePrefix("3fff::/20"),
	}
)

// unwrapped returns the IPv4 address that an IPv6 one stands for, if it does.
func unwrapped(a netip.Addr) netip.Addr {
	if a = a.Unmap().WithZone(""); nat64.Contains(a) {
		return netip.AddrFrom4([4]byte(a.AsSlice()[12:]))
	}
	return a
}

func isLinkLocal(a netip.Addr) bool {
	a = unwrapped(a)
	return a.IsLinkLocalUnicast() || slices.Contains(metadataServices, a)
}

func isPublic(a netip.Addr) bool {
	a = unwrapped(a)
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(a) })
}
