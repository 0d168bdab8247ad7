package model_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm/llmtest"
	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/pipeline"
)

// sdkError makes a streaming call as a user's own node would.
func sdkError(ctx context.Context, p model.Provider) error {
	var stream interface {
		Next() bool
		Err() error
	}
	if p.API == model.OpenAI {
		client := openai.NewClient(openaioption.WithBaseURL(p.URL), openaioption.WithAPIKey(p.Key), openaioption.WithMaxRetries(0))
		stream = client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{Model: p.Model})
	} else {
		client := anthropic.NewClient(anthropicoption.WithBaseURL(p.URL), anthropicoption.WithAPIKey(p.Key), anthropicoption.WithMaxRetries(0))
		stream = client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{Model: p.Model, MaxTokens: 1})
	}
	for stream.Next() {
		continue
	}
	return stream.Err()
}

func TestClassify(t *testing.T) {
	t.Parallel()
	const inStream = http.StatusOK
	o := func(kind, code, message string) string {
		return fmt.Sprintf(`{"error":{"message":%q,"type":%q,"param":null,"code":%q}}`, message, kind, code)
	}
	a := func(kind, code, message string) string {
		return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q,"details":{"error_code":%q}},"request_id":"req_1"}`, kind, message, code)
	}
	for _, c := range []struct {
		api    model.API
		status int
		header http.Header
		body   string
		class  failure.Class
		wait   time.Duration
	}{
		{model.OpenAI, 429, http.Header{"Retry-After": {"9"}, "Retry-After-Ms": {"1500"}}, o("tokens", "rate_limit_exceeded", ""), failure.RateLimited, 1500 * time.Millisecond},
		{model.OpenAI, 429, nil, o("insufficient_quota", "credit_balance_exhausted", ""), failure.Quota, 0},
		{model.OpenAI, 429, nil, o("", "project_spend_limit_exceeded", ""), failure.Quota, 0},
		{model.OpenAI, 400, nil, o("invalid_request_error", "context_length_exceeded", ""), failure.Wedged, 0},
		{model.OpenAI, 400, nil, `{"error":{"code":400,"type":"exceed_context_size_error"}}`, failure.Wedged, 0},
		{model.OpenAI, 400, nil, o("BadRequestError", "", "This model's maximum context length is 8192 tokens."), failure.Wedged, 0},
		{model.OpenAI, 400, nil, o("invalid_request_error", "invalid_value", ""), failure.Invalid, 0},
		{model.OpenAI, 401, nil, o("invalid_request_error", "invalid_api_key", ""), failure.Auth, 0},
		{model.OpenAI, 409, nil, o("conflict", "", ""), failure.Transient, 0},
		{model.OpenAI, 503, nil, o("server_error", "server_is_overloaded", "prompt is too long"), failure.Transient, 0},
		{model.OpenAI, 502, nil, "<html>Bad gateway</html>", failure.Transient, 0},
		{model.OpenAI, 400, http.Header{"X-Should-Retry": {"true"}}, o("", "", ""), failure.Transient, 0},
		{model.OpenAI, inStream, nil, o("server_error", "", ""), failure.Transient, 0},
		{model.OpenAI, inStream, nil, o("insufficient_quota", "", ""), failure.Quota, 0},
		{model.OpenAI, inStream, nil, `{"error":{"code":429}}`, failure.RateLimited, 0},
		{model.Anthropic, 429, http.Header{"Retry-After": {"7"}}, a("rate_limit_error", "", ""), failure.RateLimited, 7 * time.Second},
		{model.Anthropic, 429, nil, a("rate_limit_error", "enforced_spend_limit_reached", ""), failure.Quota, 0},
		{model.Anthropic, 429, nil, a("rate_limit_error", "contract_spend_limit_reached", ""), failure.Quota, 0},
		{model.Anthropic, 402, nil, a("billing_error", "", ""), failure.Quota, 0},
		{model.Anthropic, 400, nil, a("invalid_request_error", "", "Your credit balance is too low to access the API."), failure.Quota, 0},
		{model.Anthropic, 400, nil, a("invalid_request_error", "", "prompt is too long: 210000 tokens > 200000 maximum"), failure.Wedged, 0},
		{model.Anthropic, 413, nil, a("request_too_large", "", ""), failure.Wedged, 0},
		{model.Anthropic, 403, nil, a("permission_error", "", ""), failure.Auth, 0},
		{model.Anthropic, 529, nil, overloaded, failure.Transient, 0},
		{model.Anthropic, 500, http.Header{"X-Should-Retry": {"false"}}, a("api_error", "", ""), failure.Unclassified, 0},
		{model.Anthropic, inStream, http.Header{"X-Should-Retry": {"false"}}, overloaded, failure.Transient, 0},
		{model.Anthropic, inStream, nil, a("rate_limit_error", "", ""), failure.RateLimited, 0},
		{model.Anthropic, inStream, nil, a("invalid_request_error", "", ""), failure.Invalid, 0},
	} {
		reply := llmtest.Reply{Status: c.status, Header: c.header, Body: c.body}
		if c.status == inStream {
			reply = llmtest.Reply{Header: c.header, StreamError: c.body}
		}
		f := serve(t, c.api, inTurn(reply))
		raw := sdkError(t.Context(), f.provider)
		own := model.Classify(fmt.Errorf("drafting: %w", raw))
		if !errors.Is(own, raw) {
			t.Errorf("%v does not wrap the SDK's error", own)
		}
		r := f.request()
		r.Stream = true
		node := cairntest.Run(t, callGraph(r, pipeline.Retry(failure.Policy{Attempts: 1})), question).Err
		for source, err := range map[string]error{"Classify": own, "the node": node} {
			if got := failure.Classify(err); got.Class != c.class || got.RetryAfter != c.wait {
				t.Errorf("%s %d %s: %s gave %s after %s (%v); want %s after %s", c.api, c.status, c.body, source, got.Class, got.RetryAfter, err, c.class, c.wait)
			}
		}
	}
}

func TestClassifyLeavesOtherErrorsAlone(t *testing.T) {
	t.Parallel()
	for _, err := range []error{nil, io.EOF, failure.Mark(failure.Invalid, &openai.Error{StatusCode: 500})} {
		equal(t, "error", model.Classify(err), err)
	}
}
