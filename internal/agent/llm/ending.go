package llm

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/cairn/cairn/failure"
)

// The ways in which a reply that arrived can be of no use.
var (
	errBrokenOff = failure.New(failure.Transient, "the model's reply broke off")
	errMaxTokens = failure.New(failure.Invalid, "the model's reply was cut off at its limit of tokens; raise max_tokens")
)

func refusal(reason string) error {
	return &failure.Error{Class: failure.Invalid, Message: "the model refused to answer", Err: errors.New(reason)}
}

// judgeEnding returns nil only for a reason that is known to mean a complete reply. One table serves
// every API, since gateways pass their providers' words through.
func judgeEnding(reason string, calls int) error {
	switch strings.ToLower(reason) {
	case "stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token":
		return nil
	case "tool_calls", "tool_use":
		if calls > 0 {
			return nil
		}
	case "":
		return errBrokenOff
	}
	return cmp.Or(cutOffBy(reason), brokenOffBy(reason))
}

// cutOffBy returns an error for a reason that is known to mean that a reply is not complete.
func cutOffBy(reason string) error {
	switch word, _, _ := strings.Cut(strings.ToLower(reason), ":"); word {
	case "length", "max_tokens", "max_output_tokens":
		return errMaxTokens
	case "model_length", "model_context_window_exceeded":
		return failure.New(failure.Wedged, tooLong)
	case "content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive":
		return refusal(reason)
	case "error", "malformed_function_call", "unexpected_tool_call", "insufficient_system_resource":
		return brokenOffBy(reason)
	}
	return nil
}

func brokenOffBy(reason string) error {
	return &failure.Error{Class: failure.Transient, Message: "the model's reply broke off", Err: fmt.Errorf("its provider gave the reason %.200q", reason)}
}
