// Package vault keeps the secrets of graph files out of all that a job stores or shows.
//
// Package redact and parts.go say which values of env are secrets. In an error, one is replaced by its name. In a
// reply, it is replaced by a placeholder, which seal.go turns back on the way to the same host.
package vault

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"sync"

	"github.com/cairn/cairn/internal/base/redact"
)

// Vault has the values of env that some files read. Fill it while they load. After that it is safe for concurrent use.
type Vault struct {
	values []*value

	once    sync.Once
	secrets []*secret
	labels  redact.Secrets
}

// value is that of a variable, or of an expression over variables.
type value struct {
	name, label, text string
	secret            bool
	called            bool            // it is a URL that is called as it is, with no path added
	origins           map[string]bool // that the files send it to
}

// Use is an expression with env, at one place in a file.
type Use struct {
	variables []*value
	result    *value
}

// Read notes an expression, its result, and the variables that it names.
func (v *Vault) Read(shown, result string, names []string, values map[string]string) Use {
	var u Use
	for _, name := range names {
		variable := v.value(name, "${env."+name+"}", values[name])
		variable.secret = variable.secret || redact.IsSecret(name, variable.text)
		u.variables = append(u.variables, variable)
	}
	u.result = v.value(names[0], shown, result)
	u.result.secret = u.result.secret || u.hasSecret()
	return u
}

func (v *Vault) value(name, label, text string) *value {
	if i := slices.IndexFunc(v.values, func(known *value) bool { return known.label == label && known.text == text }); i >= 0 {
		return v.values[i]
	}
	v.values = append(v.values, &value{name: name, label: label, text: text, origins: map[string]bool{}})
	return v.values[len(v.values)-1]
}

func (u Use) hasSecret() bool {
	return slices.ContainsFunc(u.variables, func(v *value) bool { return redact.IsSecret(v.name, v.text) })
}

func (u Use) all() []*value { return append(slices.Clip(u.variables), u.result) }

// Conceal makes secrets of the uses that share a place for one, such as an Authorization header.
// If one of them is a secret already, the others are what goes with it, such as a user's name.
func Conceal(uses ...Use) {
	if slices.ContainsFunc(uses, Use.hasSecret) {
		return
	}
	for _, u := range uses {
		for _, v := range u.all() {
			v.secret = v.secret || !redact.NamesSetting(v.name)
		}
	}
}

// Called notes that the result is a whole URL.
func (u Use) Called() { u.result.called = true }

// SentTo notes that a file sends the result to an origin.
func (u Use) SentTo(origin string) {
	for _, v := range u.all() {
		v.origins[origin] = true
	}
}

func (v *Vault) ready() {
	v.once.Do(func() {
		taken := map[string]int{}
		for _, value := range v.values {
			for _, part := range value.secretParts() {
				addLabel(&v.labels, part, value.label)
				if len(part) < redact.ShortestInData {
					continue
				}
				id := value.name
				if taken[value.name]++; taken[value.name] > 1 {
					id += "-" + strconv.Itoa(taken[value.name])
				}
				v.secrets = append(v.secrets, newSecret(id, part, part, func(origin string) bool { return value.origins[origin] }))
			}
		}
		// Longest first, so that a value is not left half shown by one that is a part of it.
		slices.SortStableFunc(v.secrets, func(a, b *secret) int { return cmp.Compare(len(b.text), len(a.text)) })
	})
}

// Names lists the variables that are secrets or hold one.
func (v *Vault) Names() (names []string) {
	for _, value := range v.values {
		if len(value.secretParts()) > 0 && value.label == "${env."+value.name+"}" {
			names = append(names, value.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Redact replaces each secret in a message by its name.
func (v *Vault) Redact(text string) string {
	v.ready()
	return v.labels.Replace(text)
}

func addLabel(labels *redact.Secrets, text, label string) {
	labels.Add(text, label)
	labels.AddPreviews(text, label)
}

func basic(user, password string) string {
	return base64.RawStdEncoding.EncodeToString([]byte(user + ":" + password))
}
