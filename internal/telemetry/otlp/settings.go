package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	prefix         = "OTEL_EXPORTER_OTLP_"
	defaultTimeout = 10 * time.Second
)

// environment looks a variable up, as os.Getenv does.
type environment func(string) string

// option returns an exporter's option and the variable that gave it. The one for traces outranks the general one.
func (env environment) option(suffix string) (value, name string) {
	for _, name = range []string{prefix + "TRACES_" + suffix, prefix + suffix} {
		if value = strings.TrimSpace(env(name)); value != "" {
			break
		}
	}
	return value, name
}

// wanted reports whether to export at all. Unlike the specification's default, no variable at all means no traces.
func wanted(env environment) (bool, error) {
	exporter := strings.ToLower(env("OTEL_TRACES_EXPORTER"))
	endpoint, _ := env.option("ENDPOINT")
	protocol, name := env.option("PROTOCOL")
	switch {
	case strings.EqualFold(env("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", exporter)
	case protocol != "" && !strings.HasPrefix(protocol, "http/"):
		return false, fmt.Errorf("the OTLP protocol is %q; set %s to http/protobuf, usually on port 4318", protocol, name)
	}
	return true, nil
}

// settings say where and how to send spans.
type settings struct {
	url        string
	header     http.Header
	json, gzip bool
	timeout    time.Duration // for one batch with its retries; 0 is none
	tls        *tls.Config
	// ignored explains each malformed value that was left out, as the specification asks.
	ignored []error
}

// readSettings fails only where going on would send spans to another place, or with less protection, than was meant.
// No error quotes an endpoint or a header, since either may hold a key.
func readSettings(env environment) (s settings, err error) {
	if s.url, err = readEndpoint(env); err != nil {
		return s, err
	}
	if s.tls, err = readTLS(env); err != nil {
		return s, err
	}
	if strings.HasPrefix(s.url, "http:") && (s.tls.RootCAs != nil || s.tls.Certificates != nil) {
		return s, fmt.Errorf("a certificate is set for a collector on plain HTTP; start %sENDPOINT with https://", prefix)
	}
	s.header, s.ignored = readHeaders(env)

	protocol, _ := env.option("PROTOCOL")
	s.json = protocol == "http/json"

	compression, name := env.option("COMPRESSION")
	if s.gzip = strings.EqualFold(compression, "gzip"); !s.gzip && !strings.EqualFold(cmp.Or(compression, "none"), "none") {
		s.ignored = append(s.ignored, fmt.Errorf("%s is %q; use gzip or none", name, compression))
	}

	s.timeout = defaultTimeout
	timeout, name := env.option("TIMEOUT")
	if milliseconds, err := strconv.ParseUint(timeout, 10, 32); err == nil {
		s.timeout = time.Duration(milliseconds) * time.Millisecond
	} else if timeout != "" {
		s.ignored = append(s.ignored, fmt.Errorf("%s is %q; use a whole number of milliseconds, such as 10000", name, timeout))
	}
	return s, nil
}

func readEndpoint(env environment) (string, error) {
	endpoint, name := env.option("ENDPOINT")
	if endpoint == "" {
		endpoint = "https://localhost:4318" // the default of OpenTelemetry's Go exporter
		if insecure, _ := env.option("INSECURE"); strings.EqualFold(insecure, "true") {
			endpoint = "http://localhost:4318"
		}
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%s is not an HTTP URL; use one such as http://collector:4318", name)
	}
	if name == prefix+"ENDPOINT" { // the one for traces is used as it is
		u = u.JoinPath("v1/traces")
	}
	return u.String(), nil
}

func readTLS(env environment) (*tls.Config, error) {
	config := &tls.Config{}
	if path, name := env.option("CERTIFICATE"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: %s holds no certificate in PEM", name, path)
		}
	}
	certificate, certificateName := env.option("CLIENT_CERTIFICATE")
	key, keyName := env.option("CLIENT_KEY")
	if certificate != "" && key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", certificateName, keyName, err)
		}
		config.Certificates = []tls.Certificate{pair}
	} else if certificate != "" || key != "" {
		return nil, fmt.Errorf("set both %s and %s, or neither", certificateName, keyName)
	}
	return config, nil
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// readHeaders reads NAME=VALUE pairs between commas, whose values are percent-encoded.
func readHeaders(env environment) (header http.Header, ignored []error) {
	header = http.Header{}
	list, variable := env.option("HEADERS")
	for i, entry := range strings.Split(list, ",") {
		name, escaped, found := strings.Cut(entry, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if name = strings.TrimSpace(name); found && err == nil && headerName.MatchString(name) {
			header.Set(name, value)
		} else if found || name != "" {
			ignored = append(ignored, fmt.Errorf("entry %d of %s is malformed; use NAME=VALUE, with the value percent-encoded", i+1, variable))
		}
	}
	return header, ignored
}
