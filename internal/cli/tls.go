package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// TLS is the certificate files for one server.
type TLS struct{ prefix, ca, cert, key string }

// AddTLS adds --PREFIX-ca, --PREFIX-cert and --PREFIX-key.
func AddTLS(flags *pflag.FlagSet, prefix, server string) *TLS {
	t := &TLS{prefix: prefix}
	flags.StringVar(&t.ca, prefix+"-ca", "", "PEM `file` of the authority that signed "+server+"'s certificate; turns TLS on")
	flags.StringVar(&t.cert, prefix+"-cert", "", "PEM `file` of a client certificate for "+server)
	flags.StringVar(&t.key, prefix+"-key", "", "PEM `file` of that certificate's key")
	Group(flags, ServerFlags, prefix+"-ca", prefix+"-cert", prefix+"-key")
	return t
}

// Config returns nil if no file is named.
func (t *TLS) Config() (*tls.Config, error) {
	if t.ca+t.cert+t.key == "" {
		return nil, nil
	}
	if (t.cert == "") != (t.key == "") {
		return nil, Usagef("--%[1]s-cert and --%[1]s-key go together", t.prefix)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.ca != "" {
		pem, err := os.ReadFile(t.ca)
		if err != nil {
			return nil, fileError(t.prefix+"-ca", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--%s-ca: %s holds no PEM certificate", t.prefix, t.ca)
		}
	}
	if t.cert != "" {
		pair, err := tls.LoadX509KeyPair(t.cert, t.key)
		if err != nil {
			return nil, fileError(t.prefix+"-cert or --"+t.prefix+"-key", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// fileError leaves the path out, since people put the secret itself where its file belongs.
func fileError(flag string, err error) error {
	if path, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("--%s must name a file that can be read: %w", flag, path.Err)
	}
	return fmt.Errorf("--%s: %w", flag, err)
}
