package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Access says who may do what. With no token, whoever reaches the server is an operator.
type Access struct {
	ProducerToken, OperatorToken, TaskToken string
	// Hosts are the names that the server is reached by, besides localhost and IP addresses.
	Hosts []string
}

// role is what a caller may do. An operator may do what any other may.
type role int

const (
	noRole role = iota
	takerRole
	producerRole
	operatorRole
)

func (a Access) open() bool {
	return a.ProducerToken == "" && a.OperatorToken == "" && a.TaskToken == ""
}

// Check refuses settings that would lock everyone out or let too many in.
func (a Access) Check(address string) error {
	if a.ProducerToken != "" && a.ProducerToken == a.OperatorToken {
		return errors.New("--producer-token and --operator-token are the same, which would make every producer an operator")
	}
	if a.TaskToken != "" && (a.TaskToken == a.ProducerToken || a.TaskToken == a.OperatorToken) {
		return errors.New("--task-token is the same as another token, which would let takers do more than take")
	}
	for flag, token := range map[string]string{"--task-token": a.TaskToken, "--producer-token": a.ProducerToken, "--operator-token": a.OperatorToken} {
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return fmt.Errorf("%s has a space, a line break or a character outside ASCII, so no client could send it", flag)
		}
	}
	for _, host := range a.Hosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return fmt.Errorf("--allow-host %q: give a plain name such as cairn.example.com, with no scheme, port or wildcard", host)
		}
	}
	return a.checkAddress(address)
}

// checkAddress keeps a server with no token on loopback. It looks up no name, whose address could change.
func (a Access) checkAddress(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("--listen %q: give a host and a port, such as %s", address, DefaultAddress)
	}
	if a.open() && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("with no token, --listen %s would make everyone on the network an operator; "+
			"set CAIRN_OPERATOR_TOKEN, or listen on 127.0.0.1", address)
	}
	return nil
}

func (a Access) roleOf(r *http.Request) role {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case a.open():
		return operatorRole
	case !strings.EqualFold(scheme, "Bearer"):
		return noRole
	case sameToken(token, a.OperatorToken):
		return operatorRole
	case sameToken(token, a.ProducerToken):
		return producerRole
	case sameToken(token, a.TaskToken):
		return takerRole
	}
	return noRole
}

// sameToken compares hashes, since ConstantTimeCompare gives a difference in length away.
func sameToken(given, want string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && want != ""
}

// admit returns the caller's role, or why it is not enough.
func (a Access) admit(r *http.Request, need role) (role, error) {
	switch has := a.roleOf(r); {
	case has == need, has == operatorRole, need == noRole:
		return has, nil
	case need == operatorRole && a.OperatorToken == "":
		return has, refuse(http.StatusForbidden, "this needs an operator, and the server was started without --operator-token")
	case need == takerRole && a.TaskToken == "":
		return has, refuse(http.StatusForbidden, "this needs a taker, and the server was started without --task-token")
	case has == noRole:
		return has, refuse(http.StatusUnauthorized, "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`")
	default:
		return has, refuse(http.StatusForbidden, "this needs the %s's token, not the %s's", need, has)
	}
}

func (r role) String() string { return [...]string{"", "taker", "producer", "operator"}[r] }

// session tells a caller what its token is worth.
func (s *Server) session(c *call) error {
	return c.reply(http.StatusOK, struct {
		Role   string `json:"role"`
		Tokens bool   `json:"tokens"`
	}{c.role.String(), !s.config.Access.open()})
}

// knowsHost stops DNS rebinding, in which another site points its own name at
// this server and so becomes its origin. That takes a name: addresses are safe.
func (a Access) knowsHost(hostPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || !a.open()
	}
	same := func(name string) bool { return strings.EqualFold(name, host) }
	return same("localhost") || slices.ContainsFunc(a.Hosts, same)
}

// guard refuses what a page on another site could make a browser send.
func (a Access) guard(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !a.knowsHost(r.Host):
			refuse(http.StatusForbidden, "this server does not answer to the host %.100q; if that is its name, add it with --allow-host", r.Host).write(w)
		case crossOrigin.Check(r) != nil:
			refuse(http.StatusForbidden, "a page on another site may not make changes here").write(w)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
