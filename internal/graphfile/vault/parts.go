package vault

import (
	"net/url"
	"path"
	"strings"

	"github.com/cairn/cairn/internal/base/redact"
)

// secretParts returns what must be kept back of a value. A URL is never a secret as a whole.
func (v *value) secretParts() []string {
	text := strings.TrimSpace(v.text)
	u, err := url.Parse(text)
	if err == nil && u.Host != "" && u.Scheme != "" {
		return credentialsOf(u, v.secret || v.called)
	} else if !v.secret {
		return nil
	}
	parts := []string{text}
	if fields := strings.Fields(text); len(fields) == 2 { // "Bearer token"
		parts = append(parts, fields[1])
	}
	if _, password, found := strings.Cut(text, ":"); found && len(password) >= redact.ShortestInData {
		parts = append(parts, password)
	}
	return parts
}

// credentialsOf takes a URL's last segment too if knowing the URL is all that a caller needs, as with a chat's webhook.
func credentialsOf(u *url.URL, capability bool) (parts []string) {
	if password, _ := u.User.Password(); password != "" {
		parts = append(parts, password, basic(u.User.Username(), password))
	} else if user := u.User.Username(); user != "" {
		parts = append(parts, user, basic(user, ""))
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, encoded, _ := strings.Cut(pair, "=")
		if value, err := url.QueryUnescape(encoded); err == nil && redact.IsSecret(name, value) {
			parts = append(parts, value)
		}
	}
	const shortestCapability = 16
	if last := path.Base(u.Path); capability && len(last) >= shortestCapability && redact.LooksRandom(last) {
		parts = append(parts, last)
	}
	return parts
}
