package outbound

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"
)

// Local allows this machine, and the hosts that were named one by one. The zero value allows only this machine.
type Local struct{ named Hosts }

// Add allows a host, or a host and port.
func (l *Local) Add(host string) error {
	if host == "public" || strings.Contains(host, "*") || l.named.Add(host) != nil {
		return errors.New("name one host, with no scheme, path or wildcard, such as sandbox.example.com or sandbox.example.com:8443")
	}
	return nil
}

// Allows goes by the URL alone. A name that resolves to a loopback address does not count: DNS may
// answer otherwise at the dial, and a proxy resolves it anew. Go sends the hosts that do count through no proxy.
func (l *Local) Allows(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname()) // the zero address is not loopback
	return u.Hostname() == "localhost" || address.IsLoopback() || l.named.Lists(u)
}
