package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// JSONVar adds a flag that takes JSON. parse is jsonx.Compact or jsonx.Object.
func JSONVar(flags *pflag.FlagSet, p *json.RawMessage, name string, parse func([]byte) (json.RawMessage, error), usage string) {
	flags.Var(jsonFlag{p, parse}, name, usage)
}

// jsonFlag is a flag whose value is checked as it is parsed, so that a mistake is wrong usage.
type jsonFlag struct {
	value *json.RawMessage
	parse func([]byte) (json.RawMessage, error)
}

func (f jsonFlag) Type() string   { return "JSON" }
func (f jsonFlag) String() string { return string(*f.value) }

func (f jsonFlag) Set(text string) (err error) {
	if *f.value, err = f.parse([]byte(text)); err != nil && !strings.ContainsAny(text, `{["`) {
		return fmt.Errorf(`%w; write text with both kinds of quotes, like '"yes"', and an object like '{"total": 9}'`, err)
	}
	return err
}
