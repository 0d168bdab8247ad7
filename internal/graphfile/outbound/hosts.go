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

// AddOrigin allows a URL's host, on its port.
func (h *Hosts) AddOrigin(u *url.URL) {
	if host := canonical(u.Hostname()); host != "" {
		h.patterns = append(h.patterns, pattern{host, portOf(u)})
	}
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

// Lists reports whether the URL's host is allowed by name. A nil Hosts lists none.
func (h *Hosts) Lists(u *url.URL) bool {
	host := canonical(u.Hostname())
	return h != nil && slices.ContainsFunc(h.patterns, func(p pattern) bool {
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
