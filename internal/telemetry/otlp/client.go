package otlp

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sethvargo/go-retry"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/redact"
)

const (
	firstBackoff = 500 * time.Millisecond
	mostRetries  = 7 // about a minute, if the timeout allows
	replyLimit   = 64 << 10
)

// retryable are the statuses after which OTLP allows a retry.
var retryable = []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

// client is an [otlptrace.Client] for OTLP over HTTP. OpenTelemetry's own, otlptracehttp, would link all of gRPC into every worker.
type client struct {
	settings
	http    *http.Client
	secrets redact.Secrets // a collector's reply may quote a header
}

func newClient(s settings) *client {
	// It is not http.DefaultTransport, which the program may have wrapped to trace every request.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}
	c := &client{settings: s, http: &http.Client{Transport: transport}}
	for name := range s.header {
		if value := s.header.Get(name); redact.IsSecret(name, value) {
			c.secrets.Add(value[strings.LastIndex(value, " ")+1:], redact.Hidden) // without a scheme such as Bearer
		}
	}
	return c
}

func (*client) Start(context.Context) error { return nil }

func (c *client) Stop(context.Context) error {
	c.http.CloseIdleConnections()
	return nil
}

// UploadTraces sends a batch, and retries until its timeout.
func (c *client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	body, header, err := c.prepare(spans)
	if err != nil {
		return fmt.Errorf("encoding spans: %w", err)
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	var asked time.Duration // by the last reply's Retry-After
	growing := retry.WithJitterPercent(50, retry.NewExponential(firstBackoff))
	backoff := retry.WithMaxRetries(mostRetries, func(attempt uint64) (time.Duration, bool) {
		wait, stop := growing(attempt)
		return max(wait, asked), stop
	})
	return retry.Do(ctx, backoff, func(ctx context.Context) (err error) {
		var again bool
		if again, asked, err = c.post(ctx, header, body); again {
			return retry.RetryableError(err)
		}
		return err
	})
}

func (c *client) prepare(spans []*tracepb.ResourceSpans) ([]byte, http.Header, error) {
	body, contentType, err := encode(spans, c.json)
	if err != nil {
		return nil, nil, err
	}
	header := c.header.Clone()
	header.Set("Content-Type", contentType)
	header.Set("User-Agent", cmp.Or(header.Get("User-Agent"), "Cairn OTel-OTLP-Exporter-Go/"+otlptrace.Version()))
	if !c.gzip {
		return body, header, nil
	}
	header.Set("Content-Encoding", "gzip")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, errWrite := packer.Write(body)
	errClose := packer.Close()
	return packed.Bytes(), header, cmp.Or(errWrite, errClose)
}

// post makes one request. again says that another may succeed, and after how long the collector wants it.
func (c *client) post(ctx context.Context, header http.Header, body []byte) (again bool, after time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return false, 0, withoutURL(err)
	}
	request.Header = header
	response, err := c.http.Do(request)
	if err != nil {
		return failure.Classify(err).Class == failure.Transient, 0, withoutURL(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, replyLimit)) // it only explains the status
	contentType := response.Header.Get("Content-Type")
	refusal := failure.HTTP(response.StatusCode, response.Header, nil)
	if refusal == nil {
		if rejected := rejection(contentType, reply); rejected != "" {
			return false, 0, fmt.Errorf("the collector %.300s", c.secrets.Replace(rejected))
		}
		return false, 0, nil
	}
	hint := failure.Classify(refusal)
	err = fmt.Errorf("the collector answered HTTP %d: %.300q", response.StatusCode, c.secrets.Replace(reason(contentType, reply)))
	return slices.Contains(retryable, response.StatusCode), max(hint.RetryAfter, time.Until(hint.RetryAt)), err
}

// withoutURL drops the URL from an error, since it may hold a key.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
