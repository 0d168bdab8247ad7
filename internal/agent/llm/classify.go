package llm

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/credit"
)

const (
	statusOverloaded = 529
	statusNoCapacity = 498 // Groq's
	tooLong          = "the conversation is too long for the model"
)

// Classify gives an error of either SDK its class. It returns any other as it is.
func Classify(err error) error {
	if _, classified := errors.AsType[*failure.Error](err); classified {
		return err
	}
	var e *failure.Error
	if api, ok := errors.AsType[*openai.Error](err); ok {
		e = ofResponse(api.StatusCode, headerOf(api.Response), api.RawJSON())
	} else if api, ok := errors.AsType[*anthropic.Error](err); ok {
		e = ofResponse(api.StatusCode, headerOf(api.Response), api.RawJSON())
	} else if stream, ok := errors.AsType[*ssestream.StreamError](err); ok {
		e = ofResponse(http.StatusOK, nil, string(stream.Event.Data))
	} else {
		return err
	}
	e.Err = err
	return e
}

func headerOf(response *http.Response) http.Header {
	if response == nil {
		return nil
	}
	return response.Header
}

// ofResponse classifies an error's body. Under a 2xx status it came inside a stream.
func ofResponse(status int, header http.Header, body string) *failure.Error {
	p := parseProblem(body)
	var e failure.Error
	if status < http.StatusMultipleChoices {
		e = failure.Classify(failure.HTTP(p.status(), header, nil))
		e.Status, e.Message, header = 0, "the provider reported an error in mid-reply", nil
	} else {
		e = failure.Classify(failure.HTTP(status, header, nil))
	}
	e.Err = nil
	if body = strings.TrimSpace(body); body != "" {
		e.Err = errors.New(body)
	}
	retried := e.Class == failure.Transient || e.Class == failure.RateLimited
	switch advice := header.Get("X-Should-Retry"); {
	case p.outOfCredit():
		e.Class, e.Message, e.Outcome = failure.Quota, "the provider's account is out of credit, or at a spend limit", failure.DidNotHappen
	case e.Class == failure.Invalid && (status == http.StatusRequestEntityTooLarge || p.tooLong()):
		e.Class, e.Message = failure.Wedged, tooLong
	case e.Class == failure.Invalid && badKeyWords.MatchString(p.message):
		e.Class = failure.Auth
	case status == http.StatusForbidden && strings.Contains(p.message, "requires moderation"): // OpenRouter's, which is about the input
		e.Class = failure.Invalid
	case advice == "false" && retried:
		e.Class, e.Message = failure.Unclassified, e.Message+", which the provider says not to retry"
	case advice == "true" && !retried, (status == http.StatusConflict || status == statusNoCapacity) && advice != "false":
		e.Class = failure.Transient // as both SDKs have it
	}
	return &e
}

// problem is what an error's body says, in the form of either provider.
type problem struct {
	codes   []string
	number  int // the status, from servers that put it in the code
	message string
}

func parseProblem(body string) problem {
	if !gjson.Valid(body) {
		return problem{message: strings.ToLower(body)}
	}
	e := gjson.Parse(body)
	if e.IsArray() { // Gemini's
		e = e.Get("0")
	}
	if inner := e.Get("error"); inner.Exists() {
		e = inner
	}
	return problem{
		codes:   []string{e.Get("details.error_code").Str, e.Get("code").Str, e.Get("type").Str},
		number:  int(e.Get("code").Int()),
		message: strings.ToLower(cmp.Or(e.Get("message").Str, e.Get("detail").Str, e.Str) + " " + e.Get("metadata.raw").Str), // the last is OpenRouter's provider's
	}
}

// Many providers have no code for these, so they are known by their words.
var (
	// Not "exceeded your current quota", with which Gemini also reports a rate limit.
	spentWords = regexp.MustCompile(`api usage limits|credit balance is too low|spend(ing)? (limit|cap)|billing hard limit|` +
		`insufficient (balance|credits?|funds)|(out of|all available) credits|credits are depleted|budget has been exceeded|exceeded ?budget|crossed budget|key limit exceeded|` +
		`openaiexception - you exceeded your current quota`)
	tooLongWords = regexp.MustCompile(`(prompt|input|conversation|request)( length)? (is |was )?too (long|large)|context (length|window|limit|size)|` +
		`maximum (number of tokens allowed|prompt length|model length|input length)|reduce the length of the (messages|prompt)|` +
		`too many (input )?tokens|exceed(s|ed)( the)?( model)? token limit|range of input length|max_new_tokens. must be <=`)
	badKeyWords = regexp.MustCompile(`api key (is )?(not valid|expired|invalid)|(incorrect|invalid) api key`) // Gemini and xAI give a 400
)

func (p problem) outOfCredit() bool {
	return credit.Spent(p.codes...) || p.has("blocked_api_access") || spentWords.MatchString(p.message)
}

func (p problem) tooLong() bool {
	return p.has("context_length_exceeded", "exceed_context_size_error", "request_too_large", "context_window_exceeded") || tooLongWords.MatchString(p.message)
}

func (p problem) has(codes ...string) bool {
	return slices.ContainsFunc(p.codes, func(code string) bool { return slices.Contains(codes, code) })
}

var statusOfCode = map[string]int{
	"invalid_request_error":   http.StatusBadRequest,
	"invalid_prompt":          http.StatusBadRequest,
	"invalid_image":           http.StatusBadRequest,
	"invalid_image_url":       http.StatusBadRequest,
	"context_length_exceeded": http.StatusBadRequest,
	"authentication_error":    http.StatusUnauthorized,
	"permission_error":        http.StatusForbidden,
	"not_found_error":         http.StatusNotFound,
	"request_too_large":       http.StatusRequestEntityTooLarge,
	"rate_limit_error":        http.StatusTooManyRequests,
	"rate_limit_exceeded":     http.StatusTooManyRequests,
	"overloaded_error":        statusOverloaded,
}

// status is the one that the error would have had before the stream began.
func (p problem) status() int {
	for _, code := range p.codes {
		if status, ok := statusOfCode[code]; ok {
			return status
		}
	}
	if p.number >= http.StatusBadRequest && p.number < 600 {
		return p.number
	} else if p.tooLong() {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError // the request was accepted, so the fault is the provider's
}
