package failure

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/base/credit"
)

// refusal is what a provider says beside its status.
type refusal struct {
	codes []string
	// pause means that a header asks for one.
	pause bool
}

var (
	// declineCodes are those of Stripe and Square.
	declineCodes = []string{"card_error", "card_declined", "PAYMENT_METHOD_ERROR"}
	// throttleCodes are those that AWS's SDK retries as throttles, and then Google's.
	throttleCodes = []string{
		"BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
		"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled", "RequestThrottledException",
		"SlowDown", "ThrottledException", "Throttling", "ThrottlingException", "TooManyRequestsException",
		"TransactionInProgressException",
		"rateLimitExceeded", "userRateLimitExceeded",
	}
	// slowRequestCodes are how AWS says 408 under 400.
	slowRequestCodes = []string{"RequestTimeout", "RequestTimeoutException"}

	codePaths = []string{
		"error.type", "error.code", "error.details.error_code", // OpenAI, Anthropic, Stripe
		"errors.0.category",            // Square
		"error.errors.0.reason",        // Google
		"__type", "code", "Error.Code", // AWS
	}
	xmlCode = regexp.MustCompile(`<Code>(\w+)</Code>`)
)

func refusalOf(header http.Header, body []byte) refusal {
	r := refusal{
		codes: []string{bareCode(header.Get("X-Amzn-ErrorType"))},
		pause: header.Get("Retry-After") != "" || header.Get("Retry-After-Ms") != "" || windowSpent(header),
	}
	if len(body) > 0 && body[0] == '{' {
		for _, code := range gjson.GetManyBytes(body, codePaths...) {
			r.codes = append(r.codes, bareCode(code.Str))
		}
	} else if code := xmlCode.FindSubmatch(body); code != nil {
		r.codes = append(r.codes, string(code[1]))
	}
	return r
}

// bareCode takes AWS's code out of "namespace#Code:address".
func bareCode(text string) string {
	text, _, _ = strings.Cut(text, ":")
	return text[strings.IndexByte(text, '#')+1:]
}

func (r refusal) has(codes ...string) bool {
	return slices.ContainsFunc(r.codes, func(code string) bool { return slices.Contains(codes, code) })
}

// refine corrects the class that the status alone gave.
func (e *Error) refine(r refusal) {
	switch {
	case e.Status == http.StatusTooManyRequests && credit.Spent(r.codes...):
		e.Class = Quota
	case e.Status == http.StatusPaymentRequired && r.has(declineCodes...):
		e.Class = Invalid // the customer's card, which says nothing about our account
	case e.Status == http.StatusForbidden && r.pause, e.Status < http.StatusInternalServerError && r.has(throttleCodes...):
		e.Class = RateLimited
	case e.Class == Invalid && r.has(slowRequestCodes...):
		e.Class = Transient
	}
	e.KeyUsed = e.Class == Invalid && r.has("idempotency_error")
}
