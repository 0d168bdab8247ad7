package servers

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/store"
)

// Redis is the flags that say where Redis is.
type Redis struct {
	URL string

	mode, master, user, password string
	tls                          *cli.TLS
}

func addRedis(flags *pflag.FlagSet) *Redis {
	r := &Redis{}
	flags.StringVar(&r.URL, "redis", "redis://127.0.0.1:6379", "Redis `URL`; rediss:// for TLS; more nodes as ?addr=HOST:PORT; reads REDIS_URL")
	flags.StringVar(&r.mode, "redis-mode", "single", "what the URL names: `single`, sentinel or cluster")
	flags.StringVar(&r.master, "redis-master", "", "the master's `name`, in sentinel mode")
	flags.StringVar(&r.user, "redis-user", "", "Redis user `name`")
	flags.StringVar(&r.password, "redis-password", "", "Redis `password`; safer in CAIRN_REDIS_PASSWORD")
	r.tls = cli.AddTLS(flags, "redis", "Redis")
	cli.AlsoReads(flags, "redis", "REDIS_URL")
	cli.Group(flags, cli.ServerFlags, "redis", "redis-mode", "redis-master", "redis-user", "redis-password")
	return r
}

// Client returns a client, which connects when it is first used.
func (r *Redis) Client() (redis.UniversalClient, error) {
	u, err := r.parse()
	if err != nil {
		return nil, err
	}
	secure, err := r.tls.Config()
	if err != nil {
		return nil, err
	}
	if secure == nil && u.Scheme == "rediss" {
		secure = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if r.master != "" && r.mode != "sentinel" {
		return nil, cli.Usagef("--redis-master needs --redis-mode sentinel")
	}
	build, ok := map[string]func(string, *tls.Config) (redis.UniversalClient, error){
		"single": r.single, "sentinel": r.sentinel, "cluster": r.cluster,
	}[r.mode]
	if !ok {
		return nil, cli.Usagef("--redis-mode is %q; use single, sentinel or cluster", r.mode)
	}
	client, err := build(u.String(), secure)
	if err != nil {
		return nil, cli.Usagef("--redis, in %s mode: %w", r.mode, err)
	}
	return client, nil
}

func (r *Redis) parse() (*url.URL, error) {
	if u, err := url.Parse(r.URL); err == nil && u.Scheme == "unix" {
		return u, nil
	}
	return cli.ParseURL("redis", r.URL, "redis", "rediss")
}

// In every mode, deadlines reach the socket, so that a hung server cannot hold up
// a heartbeat, and a failed dial is left to the caller's own retries.

func (r *Redis) single(url string, secure *tls.Config) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	o.Username, o.Password = cmp.Or(r.user, o.Username), cmp.Or(r.password, o.Password)
	if o.TLSConfig == nil || !o.TLSConfig.InsecureSkipVerify { // unless the URL says skip_verify
		o.TLSConfig = secure
	}
	o.ContextTimeoutEnabled, o.DialerRetries = true, cmp.Or(o.DialerRetries, 1)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(o), nil
}

func (r *Redis) sentinel(url string, secure *tls.Config) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(url)
	if err != nil {
		return nil, err
	}
	if o.MasterName = cmp.Or(r.master, o.MasterName); o.MasterName == "" {
		return nil, errors.New("name the master with --redis-master")
	}
	// The URL's own user and password are the sentinels'.
	o.Username, o.Password = cmp.Or(r.user, o.Username), cmp.Or(r.password, o.Password)
	if o.TLSConfig == nil || !o.TLSConfig.InsecureSkipVerify {
		o.TLSConfig, o.Dialer = secure, r.dialNodes(secure)
	}
	o.ContextTimeoutEnabled, o.DialerRetries = true, cmp.Or(o.DialerRetries, 1)
	return redis.NewFailoverClient(o), nil
}

func (r *Redis) cluster(url string, secure *tls.Config) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(url)
	if err != nil {
		return nil, err
	}
	o.Username, o.Password = cmp.Or(r.user, o.Username), cmp.Or(r.password, o.Password)
	if o.TLSConfig == nil || !o.TLSConfig.InsecureSkipVerify {
		o.TLSConfig, o.Dialer = secure, r.dialNodes(secure)
	}
	// The client may ask a node that hangs for the new primary, and no deadline of a caller's cuts that short.
	o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, nodePatience), cmp.Or(o.ReadTimeout, nodePatience)
	o.ContextTimeoutEnabled, o.DialerRetries = true, cmp.Or(o.DialerRetries, 1)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClusterClient(o), nil
}

// nodePatience is how long one of several nodes may take to answer.
const nodePatience = 2 * time.Second

// dialNodes returns nil without TLS. A node's certificate must be for the name that it announces. If it
// announces an IP address, as Azure's do, the certificate may be for the URL's host instead.
func (r *Redis) dialNodes(secure *tls.Config) func(ctx context.Context, network, addr string) (net.Conn, error) {
	if secure == nil {
		return nil
	}
	u, _ := r.parse() // Client has checked it
	asURL := secure.Clone()
	asURL.ServerName = u.Hostname()
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialer := &net.Dialer{Timeout: nodePatience}
		if _, err := netip.ParseAddrPort(addr); err == nil {
			conn, err := (&tls.Dialer{NetDialer: dialer, Config: asURL}).DialContext(ctx, network, addr)
			if _, otherName := errors.AsType[x509.HostnameError](err); !otherName {
				return conn, err
			}
		}
		return (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext(ctx, network, addr)
	}
}

// Ping returns a line that says what to do if Redis does not answer.
func (r *Redis) Ping(ctx context.Context, s *Servers) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	u, _ := r.parse() // Client has checked it
	where := cmp.Or(u.Host, u.Path)
	err := s.Operator.Store.Ping(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrWrongMode), errors.Is(err, store.ErrDenied):
		return fmt.Errorf("the Redis at %s: %w", where, err)
	case redis.IsAuthError(err):
		return fmt.Errorf("the Redis at %s refused the credentials (%w); check --redis-user and --redis-password", where, err)
	}
	return cli.Unreachable("Redis", where, "redis", err)
}
