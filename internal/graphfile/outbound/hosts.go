package outbound

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Hosts says where a URL that the graph's author did not write may lead.
type Hosts struct {
	patterns []pattern
	public   bool
}

type pattern struct {
	host string // "*.example.com" keeps its star
	port string // empty for any
}

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)
	port     = regexp.MustCompile(`^[0-9]{0,5}$`)
)

// Add allows "public", a host, a host and port, or the subdomains of a host as *.example.com.
func (h *Hosts) Add(entry string) error {
	if entry == "public" {
		h.public = true
		return nil
	}
	p := pattern{host: strings.Trim(entry, "[]")}
	if host, port, err := net.SplitHostPort(entry); err == nil {
		p = pattern{host, port}
	}
	name, wild := strings.CutPrefix(p.host, "*.")
	if p.host = canonical(name); p.host == "" || !port.MatchString(p.port) {
		return errors.New("write a host with no scheme or path, such as api.example.com, api.example.com:8443 or *.example.com; or public")
	}
	if wild {
		p.host = "*." + p.host
	}
	h.patterns = append(h.patterns, p)
	return nil
}

// canonical returns "" for what is neither an address nor an ASCII name. An IPv6
// zone or a letter that folds to ASCII could otherwise pass for a listed name.
func canonical(host string) string {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return address.String()
	}
	if !hostName.MatchString(host) {
		return ""
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

func (h *Hosts) lists(u *url.URL) bool {
	host := canonical(u.Hostname())
	return slices.ContainsFunc(h.patterns, func(p pattern) bool {
		suffix, wild := strings.CutPrefix(p.host, "*")
		return (host == p.host || wild && strings.HasSuffix(host, suffix)) && (p.port == "" || p.port == portOf(u))
	})
}

func portOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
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

func isPublic(a netip.Addr) bool {
	if a = a.Unmap(); nat64.Contains(a) {
		a = netip.AddrFrom4([4]byte(a.AsSlice()[12:]))
	}
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(a) })
}
