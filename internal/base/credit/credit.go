// Package credit tells spent credit from a rate limit. Providers answer 429 to both, and waiting mends only one.
package credit

import "slices"

// spent are the error codes of model providers and their gateways. docs/failures.md lists them.
var spent = []string{
	"api_key_spend_limit_exceeded",
	"billing_error",
	"billing_hard_limit_reached",
	"billing_not_active",
	"budget_exceeded",
	"contract_spend_limit_reached",
	"credit_balance_exhausted",
	"enforced_spend_limit_reached",
	"exceeded_current_quota_error",
	"insufficient_quota",
	"organization_spend_limit_exceeded",
	"organization_usage_limit_exceeded",
	"project_spend_limit_exceeded",
	"usage_limit_exceeded",
}

// Spent reports whether any of an error's codes says that the account is out of credit or at a spend limit.
func Spent(codes ...string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return slices.Contains(spent, code) })
}
