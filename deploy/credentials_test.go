package deploy_test

import (
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/cairn/cairn/internal/test/testenv"
)

func wantRefusal(t *testing.T, command testenv.Command, hint, secret string) {
	t.Helper()
	result := command.Run(t)
	if result.Status != 1 || !strings.Contains(result.Stderr, hint) || strings.Contains(result.Stderr, secret) {
		t.Errorf("exit status %d; want 1, the hint %q and no secret in: %s", result.Status, hint, result.Stderr)
	}
}

func TestAWrongPasswordOrAuthorityNamesItsFlag(t *testing.T) {
	s := startSecured(t)
	stranger := newCertificates(t)
	const wrong = "secret-of-nobody"
	for variable, hint := range map[string]string{
		"CAIRN_NATS_PASSWORD=" + wrong:  "--nats-user",
		"CAIRN_REDIS_PASSWORD=" + wrong: "--redis-password",
		"CAIRN_NATS_CA=" + stranger.ca:  "--nats-ca",
		"CAIRN_REDIS_CA=" + stranger.ca: "--redis-ca",
	} {
		wantRefusal(t, s.as("operator", "cairn", "queue", "stats").With(variable), hint, "secret-of")
	}
}

// identity is an nkey.
type identity struct {
	pair         nkeys.KeyPair
	public, seed string
}

func newIdentity(t *testing.T, kind nkeys.PrefixByte) identity {
	pair, err := nkeys.CreatePair(kind)
	check(t, err)
	public, err := pair.PublicKey()
	check(t, err)
	seed, err := pair.Seed()
	check(t, err)
	return identity{pair, public, string(seed)}
}

func (i identity) sign(t *testing.T, claims jwt.Claims) string {
	token, err := claims.Encode(i.pair)
	check(t, err)
	return token
}

func TestEachKindOfNATSCredentialGetsIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	operator, system, account := newIdentity(t, nkeys.PrefixByteOperator), newIdentity(t, nkeys.PrefixByteAccount), newIdentity(t, nkeys.PrefixByteAccount)
	user, stranger := newIdentity(t, nkeys.PrefixByteUser), newIdentity(t, nkeys.PrefixByteUser)
	credsFile := func(name string, issuer identity) string {
		text, err := jwt.FormatUserConfig(issuer.sign(t, jwt.NewUserClaims(user.public)), []byte(user.seed))
		check(t, err)
		return write(t, dir, name, string(text))
	}
	trustOperator := func(o *server.Options) {
		withStorage := jwt.NewAccountClaims(account.public)
		withStorage.Limits.DiskStorage = jwt.NoLimit
		accounts := &server.MemAccResolver{}
		check(t, accounts.Store(account.public, operator.sign(t, withStorage)))
		check(t, accounts.Store(system.public, operator.sign(t, jwt.NewAccountClaims(system.public))))
		o.TrustedKeys, o.AccountResolver, o.SystemAccount = []string{operator.public}, accounts, system.public
	}
	for _, c := range []struct {
		flag, right, wrong string
		require            func(*server.Options)
	}{
		{"--nats-token", "right-token", "wrong-token", func(o *server.Options) { o.Authorization = "right-token" }},
		{"--nats-nkey", write(t, dir, "user.nk", user.seed), write(t, dir, "stranger.nk", stranger.seed),
			func(o *server.Options) { o.Nkeys = []*server.NkeyUser{{Nkey: user.public}} }},
		{"--nats-creds", credsFile("user.creds", account), credsFile("stranger.creds", newIdentity(t, nkeys.PrefixByteAccount)), trustOperator},
	} {
		url := testenv.StartNATS(t, c.require).URL()
		setup := func(credential string) testenv.Command {
			return testenv.Command{Program: "cairn", Args: []string{"setup", "--nats", url, c.flag, credential}}
		}
		wantRefusal(t, setup(c.wrong), c.flag, c.wrong)
		if out := setup(c.right).Must(t); !strings.Contains(out, "created") {
			t.Errorf("with %s: %s", c.flag, out)
		}
	}
}
