package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/wire"
)

// NATS is the flags that say where NATS is, and the namespace.
type NATS struct {
	URL       string
	Namespace string
	Domain    string

	creds, nkey, token, user, password string
	inbox                              string
	tls                                *TLS
	tlsFirst                           bool
}

// AddNATS adds the flags. The URL and the credentials also read the variables that NATS's own tools do.
func AddNATS(flags *pflag.FlagSet) *NATS {
	n := &NATS{}
	flags.StringVar(&n.URL, "nats", nats.DefaultURL, "NATS `URL`, or several with commas; tls:// for TLS; reads NATS_URL")
	flags.StringVar(&n.Namespace, "namespace", wire.DefaultNamespace, "the `name` that prefixes every subject, stream and key")
	flags.StringVar(&n.Domain, "nats-domain", "", "JetStream's `domain`, where NATS is a leaf node and the streams are on its hub")
	flags.StringVar(&n.creds, "nats-creds", "", "NATS credentials `file`")
	flags.StringVar(&n.nkey, "nats-nkey", "", "NATS nkey seed `file`")
	flags.StringVar(&n.token, "nats-token", "", "NATS `token`; safer in CAIRN_NATS_TOKEN")
	flags.StringVar(&n.user, "nats-user", "", "NATS user `name`")
	flags.StringVar(&n.password, "nats-password", "", "NATS `password`; safer in CAIRN_NATS_PASSWORD")
	flags.StringVar(&n.inbox, "nats-inbox", "", "the `subject` under which replies come, for a user who may not read all of _INBOX")
	n.tls = AddTLS(flags, "nats", "NATS")
	flags.BoolVar(&n.tlsFirst, "nats-tls-first", false, "start TLS before NATS's greeting, for servers with handshake_first")
	for flag, variable := range map[string]string{
		"nats": "NATS_URL", "nats-creds": "NATS_CREDS", "nats-nkey": "NATS_NKEY",
		"nats-token": "NATS_TOKEN", "nats-user": "NATS_USER", "nats-password": "NATS_PASSWORD",
	} {
		AlsoReads(flags, flag, variable)
		Group(flags, ServerFlags, flag)
	}
	Group(flags, ServerFlags, "namespace", "nats-domain", "nats-tls-first")
	return n
}

// Connect is for a command that does one thing: it fails at once if NATS is unreachable.
func (n *NATS) Connect(name string) (*nats.Conn, error) {
	return n.connect(name, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // the failed call reports it
}

// Keep is for a command that keeps running. The connection is returned even if
// NATS is not up yet, tries for ever, and logs how it fares.
func (n *NATS) Keep(name string, log zerolog.Logger) (*nats.Conn, error) {
	seldom := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	return n.connect(name,
		nats.RetryOnFailedConnect(true),
		nats.IgnoreAuthErrorAbort(), // or a password that is refused twice, as in a rotation, closes it for good
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { seldom.Warn().Msgf("%v; trying again", n.Explain(err)) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn().Err(err).Msg("lost the connection to NATS")
			}
		}),
		nats.ReconnectHandler(func(c *nats.Conn) { log.Info().Str("server", c.ConnectedAddr()).Msg("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			seldom.Warn().Err(err).Msg("NATS reported an error")
		}),
	)
}

func (n *NATS) connect(name string, more ...nats.Option) (*nats.Conn, error) {
	if _, err := wire.ParseNamespace(n.Namespace); err != nil {
		return nil, UsageError{err}
	}
	if err := wire.CheckName("JetStream domain", n.Domain); err != nil && n.Domain != "" {
		return nil, UsageError{err}
	}
	if _, err := n.hosts(); err != nil {
		return nil, err
	}
	options, err := n.security()
	if err != nil {
		return nil, err
	}
	// The default pings take minutes to notice a server that has gone silent.
	options = append(options, nats.Name(name), nats.Timeout(5*time.Second), nats.MaxReconnects(-1),
		nats.ReconnectWait(500*time.Millisecond), nats.PingInterval(5*time.Second), nats.MaxPingsOutstanding(3))
	conn, err := nats.Connect(n.URL, append(options, more...)...)
	if err != nil {
		return nil, n.Explain(err)
	}
	return conn, nil
}

func (n *NATS) security() ([]nats.Option, error) {
	var options []nats.Option
	if n.creds != "" {
		if _, err := os.Stat(n.creds); err != nil {
			return nil, fileError("nats-creds", err)
		}
		options = append(options, nats.UserCredentials(n.creds))
	}
	if n.nkey != "" {
		option, err := nats.NkeyOptionFromSeed(n.nkey)
		if err != nil {
			return nil, fileError("nats-nkey", err)
		}
		options = append(options, option)
	}
	if n.token != "" {
		options = append(options, nats.Token(n.token))
	}
	if n.user != "" {
		options = append(options, nats.UserInfo(n.user, n.password))
	} else if n.password != "" {
		return nil, Usagef("--nats-password needs --nats-user")
	}
	if n.inbox != "" {
		if slices.Contains(strings.Split(n.inbox, "."), "") || strings.ContainsAny(n.inbox, "*> \t\r\n") {
			return nil, Usagef("--nats-inbox is %.60q; use a plain subject such as _INBOX.worker", n.inbox)
		}
		options = append(options, nats.CustomInboxPrefix(n.inbox))
	}
	config, err := n.tls.Config()
	if config != nil {
		options = append(options, nats.Secure(config))
	}
	if n.tlsFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return options, err
}

// Servers takes the URL apart.
func (n *NATS) Servers() (servers []*url.URL, _ error) {
	for one := range strings.SplitSeq(strings.Trim(n.URL, ", "), ",") {
		u, err := ParseURL("nats", strings.TrimSpace(one), "nats", "tls", "ws", "wss")
		if err != nil {
			return nil, err
		}
		servers = append(servers, u)
	}
	return servers, nil
}

// hosts is the URL without its secrets.
func (n *NATS) hosts() (string, error) {
	servers, err := n.Servers()
	var hosts []string
	for _, u := range servers {
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), err
}

// Explain turns a failure to connect into a line that says what to do.
func (n *NATS) Explain(err error) error {
	hosts, _ := n.hosts() // checked before connecting
	if RefusedByNATS(err) {
		return fmt.Errorf("NATS at %s refused the credentials (%w); check --nats-creds, --nats-nkey, --nats-token or --nats-user", hosts, err)
	}
	return Unreachable("NATS", hosts, "nats", err)
}

// RefusedByNATS reports whether an error is about credentials. The handshake's match through their Is method.
func RefusedByNATS(err error) bool {
	return errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked)
}

// Unreachable is the line for a server that gave no useful answer. flag is the name of its URL's flag.
func Unreachable(server, hosts, flag string, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s at %s (%w); name its authority with --%s-ca", server, hosts, err, flag)
	}
	return fmt.Errorf("cannot reach %s at %s (%w); start it, or set --%s or %s_URL", server, hosts, err, flag, strings.ToUpper(flag))
}

// ParseURL reads a server's address; the first scheme is the default. Its errors
// never repeat the text, which may hold a password, as those of net/url do.
func ParseURL(flag, text string, schemes ...string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = schemes[0] + "://" + text
	}
	u, err := url.Parse(text)
	// A password with a bare /, ? or # in it parses as a host and what follows one.
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.Fragment, "@") || u.User == nil && strings.Contains(text, "@") {
		return nil, Usagef("--%s is not a URL like %s://HOST:PORT; percent-encode any punctuation in a password", flag, schemes[0])
	}
	if !slices.Contains(schemes, u.Scheme) {
		return nil, Usagef("--%s must start with %s://", flag, strings.Join(schemes, ":// or "))
	}
	return u, nil
}
