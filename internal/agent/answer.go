package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/agent/llm"
	"github.com/cairn/cairn/internal/jsonx"
)

// secondChances is how often an answer that misses the schema is asked for again.
const secondChances = 2

// takeAnswer ends the conversation with a reply, or has the model asked again.
func (l *loop) takeAnswer(c *conversation, reply llm.Reply, streamed *stream) error {
	answer, missed := l.answer(reply)
	if missed == nil {
		c.Messages, c.Progress.Answer, c.Progress.Next = append(c.Messages, reply.Message), answer, ""
		return nil
	}
	streamed.takeBack()
	if c.Progress.Misses >= secondChances || l.outOfTurns(&c.Progress) || streamed.isFinal() {
		return &failure.Error{Class: failure.Invalid, Message: "the model's answer does not fit the schema", Err: fmt.Errorf("%w; it was: %s", missed, reply.Text)}
	}
	reason := fmt.Sprintf("Your answer was refused: %v. Answer again, with only a JSON object that meets this JSON Schema:\n%s", missed, l.Answer.text)
	reply.Aside = true
	c.Messages = append(c.Messages, reply.Message, llm.Message{Role: llm.User, Text: reason, Aside: true})
	c.Progress.Misses, c.Progress.Asides, c.Progress.Next = c.Progress.Misses+1, c.Progress.Asides+1, modelNode
	return nil
}

func (l *loop) answer(reply llm.Reply) (json.RawMessage, error) {
	if l.Answer == nil {
		return jsonx.Must(reply.Text), nil
	}
	answer, err := jsonx.Compact([]byte(unfenced(reply.Text)))
	if err == nil {
		err = l.Answer.compiled.Validate(answer)
	}
	if err == nil && reply.Misfit {
		err = errors.New("the provider could not hold it to the schema")
	}
	return answer, err
}

// unfenced takes off the Markdown in which a server that enforces no schema often wraps JSON.
func unfenced(text string) string {
	code, opened := strings.CutPrefix(strings.TrimSpace(text), "```")
	code, closed := strings.CutSuffix(code, "```")
	if !opened || !closed {
		return text
	}
	return strings.TrimPrefix(code, "json")
}
