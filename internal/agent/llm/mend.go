package llm

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/cairn/cairn/failure"
)

// mistralID is the only form of a tool call's id that Mistral takes.
var mistralID = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)

// mend answers a provider's refusal of a conversation that another began, or whose reasoning no longer holds, as after a change
// of the prompt or the account. Such a refusal is not billed, and would come every time. mend reports whether it has changed the request.
func (r *Request) mend(api string, err error) bool {
	e, ok := errors.AsType[*failure.Error](err)
	if !ok || e.Status != http.StatusBadRequest || e.Class != failure.Invalid || e.Err == nil {
		return false
	}
	said := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(strings.ToLower(e.Err.Error()), p) })
	}
	switch {
	case api == OpenAI && said("tool call id was"):
		r.Messages = portable(r.Messages, func(Origin) bool { return false }, mistralID)
		return true
	case api == Anthropic && said("expected `thinking`"): // it cannot begin to think in the middle of another's turn
		r.noThinking = true
		r.replaceNative(func(Message) *Native { return nil })
		return true
	case api == OpenAI && said("thought_signature", "thought signature"): // Google documents this value for calls that its models did not make
		standIn := Part{Holds: holdsCall, Raw: json.RawMessage(`{"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}}`)}
		return r.replaceNative(func(m Message) *Native {
			if m.Native != nil && len(m.Native.Parts) > 0 && said("missing") {
				return m.Native
			}
			return &Native{Parts: slices.Repeat([]Part{standIn}, len(m.Calls))}
		})
	case api == OpenAI && said("reasoning_content") && said("missing", "must be passed"):
		return r.replaceNative(func(m Message) *Native {
			if m.Native != nil && len(m.Native.Parts) > 0 {
				return m.Native
			}
			return &Native{Parts: []Part{{Holds: holdsText, Raw: json.RawMessage(`{"reasoning_content":" "}`)}}}
		})
	case said("`signature`", "encrypted_content", "encrypted content", "property 'reasoning", "reasoning_content"):
		return r.replaceNative(func(Message) *Native { return nil })
	}
	return false
}

// replaceNative changes the messages in place, since portable has copied them.
func (r *Request) replaceNative(with func(Message) *Native) (changed bool) {
	for i, m := range r.Messages {
		if native := with(m); m.Role == Assistant && (native != m.Native || m.Blocks != nil) {
			r.Messages[i].Native, r.Messages[i].Blocks, changed = native, nil, true
		}
	}
	return changed
}
