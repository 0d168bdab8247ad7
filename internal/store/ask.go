package store

import (
	"context"
	"crypto/tls"
	"errors"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// ask finds out whether a replica has been promoted.
func (p *primary) ask(ctx context.Context, client redis.UniversalClient, addr string, e rosterEntry, now replication) fate {
	o := &redis.Options{
		Addr: addr, ContextTimeoutEnabled: true, MaxRetries: -1, DialerRetries: 1, PoolSize: 1, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if own, ok := client.(*redis.Client); ok {
		from := own.Options()
		o.TLSConfig = from.TLSConfig
		// Sentinel and Redis Cluster send clients to these addresses anyway. A lone address
		// may be a proxy to another network, and the same address in ours gets no password.
		if p.store.cluster != nil || ofSentinel(client) {
			o.Username, o.Password = from.Username, from.Password
			o.CredentialsProvider, o.CredentialsProviderContext = from.CredentialsProvider, from.CredentialsProviderContext
		}
	}
	replica := redis.NewClient(o)
	defer replica.Close() //nolint:errcheck // nothing is buffered
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply := replica.Info(ctx, "replication")
	info, _ := ReadInfo(reply) // the reply has the error
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](reply.Err())
	_, refused := errors.AsType[redis.Error](reply.Err())
	switch err := reply.Err(); {
	case err == nil:
		return fateOf(info, e, now)
	case errors.Is(err, syscall.ECONNREFUSED):
		return gone
	case untrusted, refused:
		return locked
	}
	return silent
}

// ofSentinel goes by the name that go-redis gives such a client in place of an address.
func ofSentinel(client redis.UniversalClient) bool {
	own, ok := client.(*redis.Client)
	return ok && own.Options().Addr == "FailoverClient"
}

// redial returns the address that the sentinels give for the primary, or "". If that has changed, the
// client drops its connections now. By itself, it waits until every replica has been reconfigured.
func redial(ctx context.Context, client redis.UniversalClient) string {
	if !ofSentinel(client) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := client.(*redis.Client).Options().Dialer(ctx, "tcp", "")
	if err != nil {
		return ""
	}
	defer conn.Close() //nolint:errcheck // nothing was sent
	return conn.RemoteAddr().String()
}
