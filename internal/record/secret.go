package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/base/label"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/jsonx"
)

// An operator's command has no graph, so a job keeps what must be hidden of it. That includes values
// which its state has lost, since a reply or an error may still hold them.

// Secret returns the record of more that must be hidden.
func Secret(k redact.Known) Record {
	value := jsonx.Must(k)
	sum := sha256.Sum256(value)
	return Record{prefixSecret + hex.EncodeToString(sum[:8]), value}
}

// Mask returns what hides the job's secrets, or nil if it has none. It scans every record.
// fields are those that the job had when a worker first saw it.
func (r Records) Mask(fields []string, input []byte) *redact.Mask {
	keys := r.keys(prefixSecret)
	if len(keys)+len(fields) == 0 {
		return nil
	}
	m := &redact.Mask{}
	m.Add(redact.Known{Fields: fields})
	if len(fields) > 0 && json.Valid(input) {
		m.Add(redact.Known{Values: redact.ValuesAt(input, fields)})
	}
	for _, key := range keys {
		var k redact.Known
		_, _ = r.read(key, &k) // what is readable
		m.Add(k)
	}
	return m
}

// SecretPer is the name of a dependency's gate whose value of per has a secret in it.
func SecretPer(value string) string { return SecretPerStart + jsonx.InputDigest("", jsonx.Must(value)) }

// SecretPerStart begins each such name.
const SecretPerStart = "secret-"

// Shown returns the effect as operators may see it.
func (e Effect) Shown(m *redact.Mask) Effect {
	if e.Secret && e.Result != nil {
		e.Result, e.Reply = jsonx.Must(redact.Hidden), nil
	}
	if e.Result, e.Arguments = m.JSON(e.Result), m.Text(e.Arguments); e.State != EffectStarted {
		e.Arguments = ""
	}
	return e
}

// hiddenWrite puts the write's value where it would stand in the state, since a mask goes by paths.
func hiddenWrite(w graph.Write, m *redact.Mask) graph.Write {
	path, text := append([]json.RawMessage{jsonx.Must(w.Field)}, w.At...), cmp.Or(string(w.Value), "null")
	for _, step := range slices.Backward(path) {
		if step[0] == '"' {
			text = "{" + string(step) + ":" + text + "}"
		} else {
			text = "[" + text + "]"
		}
	}
	value := gjson.ParseBytes(m.Typed([]byte(text)))
	for i, step := range path {
		if !value.IsObject() && !value.IsArray() { // all that lies here is secret
			return graph.Write{Field: w.Field, At: path[1:max(i, 1)], Op: graph.Set, Value: json.RawMessage(value.Raw)}
		}
		for key, inner := range value.ForEach {
			if value = inner; step[0] == '"' {
				path[i] = json.RawMessage(key.Raw)
			}
		}
	}
	if w.At = path[1:]; w.Value != nil {
		w.Value = json.RawMessage(value.Raw)
	}
	return w
}

// hiddenReply keeps what says how to read a result, since a run that lacked the status could take another route. The rest becomes null.
func hiddenReply(reply json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(reply, &members) != nil {
		return nil
	}
	for name := range members {
		if !slices.Contains([]string{"status", "form", "type", "encoding"}, name) {
			members[name] = json.RawMessage("null")
		}
	}
	return jsonx.Must(members)
}

// hidden returns a record without the job's secrets, in a form that can still be run.
func (r Records) hidden(key string, m *redact.Mask) json.RawMessage {
	hideWrites := func(writes []graph.Write) {
		for i, w := range writes {
			writes[i] = hiddenWrite(w, m)
		}
	}
	var (
		writes  []graph.Write
		task    Task
		command Command
		effect  Effect
		undo    Undo
		wait    SignalWait
	)
	reads := func(prefix string, into any) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		_, err := r.read(key, into)
		return err == nil
	}
	switch {
	case key == KeyLabels:
		return jsonx.Must(label.Shown(r.Labels()))
	case strings.HasPrefix(key, prefixBase), strings.HasPrefix(key, prefixAnswer), strings.HasPrefix(key, prefixSnapshot):
		return m.Typed(r[key])
	case reads(prefixSignal, &wait):
		if s := wait.Signal; s != nil && wait.Secret {
			s.Data = json.RawMessage("null")
		} else if s != nil {
			s.Data = m.Typed(s.Data)
		}
		return m.Values(jsonx.Must(wait))
	case reads(prefixLog, &writes):
		hideWrites(writes)
		return jsonx.Must(writes)
	case reads(prefixTask, &task):
		hideWrites(task.Writes)
		return m.Values(jsonx.Must(task))
	case reads(prefixUndo, &undo):
		hideWrites(undo.Writes)
		undo.Result, undo.Item = m.Typed(undo.Result), m.Typed(undo.Item)
		if undo.Secret {
			undo.Result = json.RawMessage("null")
		}
		return m.Values(jsonx.Must(undo))
	case reads(prefixCommand, &command):
		command.Set, command.Merge, command.Answer = m.Typed(command.Set), m.Typed(command.Merge), m.Typed(command.Answer)
		return jsonx.Must(command)
	case reads(prefixEffect, &effect):
		if effect.Result = m.Typed(effect.Result); effect.Secret && effect.Result != nil {
			effect.Result, effect.Reply = json.RawMessage("null"), hiddenReply(effect.Reply)
		}
		effect.Resume = nil // a taker's progress may hold what is not yet known as a secret
		effect.Request = "" // the run will send another, and a short secret could be guessed from its digest
		return m.Values(jsonx.Must(effect))
	}
	return m.Values(r[key])
}
