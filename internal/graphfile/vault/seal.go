package vault

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/internal/base/redact"
	"github.com/cairn/cairn/internal/jsonx"
)

// A placeholder is ~secret.ID.TAG~, with a letter after the tag if the secret was escaped. No encoding alters
// these characters. The tag is a MAC of the job and an origin, so a producer cannot write one that turns into the
// secret, and one that Cairn wrote does so only in that job and for that origin.
const placeholderStart = "~secret."

var placeholder = regexp.MustCompile(`~secret\.([\w-]+)\.([0-9a-f]{16})([uwjh]?)~`)

// secret is one text to keep out of replies.
type secret struct {
	id, text, macKey string
	// spellings is nil if the text has only one.
	spellings *regexp.Regexp
	sentTo    func(origin string) bool
}

func newSecret(id, text, macKey string, sentTo func(string) bool) *secret {
	return &secret{id: id, text: text, macKey: macKey, spellings: redact.Escaped(text), sentTo: sentTo}
}

func percentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// escapers spell a secret as its provider did, by the letter after the tag.
var escapers = map[string]func(string) string{
	"":  func(text string) string { return text },
	"u": percentEncode,
	"w": func(text string) string { return percentEncode(percentEncode(text)) },
	"j": redact.InJSON,
	"h": html.EscapeString,
}

// escaping returns the letter for the way in which found spells the secret.
func (s *secret) escaping(found string) string {
	inQuery, _ := url.QueryUnescape(found) // empty if it is not that
	inPath, _ := url.PathUnescape(found)
	switch s.text {
	case found:
		return ""
	case inQuery, inPath:
		return "u"
	case html.UnescapeString(found):
		return "h"
	}
	if strings.Contains(found, `\`) {
		return "j"
	}
	return "w"
}

func (s *secret) tag(job, origin string) string {
	mac := hmac.New(sha256.New, []byte(s.macKey))
	fmt.Fprintf(mac, "%d:%s%s", len(job), job, origin)
	return fmt.Sprintf("%x", mac.Sum(nil)[:8])
}

// find returns where the first spelling in text begins and ends, or nil.
func (s *secret) find(text []byte) []int {
	if s.spellings != nil {
		return s.spellings.FindIndex(text)
	} else if i := bytes.Index(text, []byte(s.text)); i >= 0 {
		return []int{i, i + len(s.text)}
	}
	return nil
}

// Token is an access token, which is a secret of the calls that send it.
type Token struct {
	secret *secret
	labels redact.Secrets
}

// NewToken takes a macKey that all workers share, so that each can put its own token in a placeholder's place.
func NewToken(dependency, text, macKey string) *Token {
	t := &Token{secret: newSecret("oauth2-"+dependency, text, macKey, func(string) bool { return true })}
	addLabel(&t.labels, text, "[the token of "+dependency+"]")
	return t
}

// Exchange seals and opens the secrets in one request and its reply.
type Exchange struct {
	vault       *Vault
	token       *Token // or nil
	secrets     []*secret
	job, origin string
	// Opened says that a secret has been put in a placeholder's place.
	Opened bool
}

// Exchange begins one of a job's with an origin. token may be nil.
func (v *Vault) Exchange(job, origin string, token *Token) *Exchange {
	v.ready()
	e := &Exchange{vault: v, token: token, secrets: v.secrets, job: job, origin: origin}
	if token != nil && len(token.secret.text) >= redact.Shortest {
		e.secrets = append([]*secret{token.secret}, v.secrets...)
	}
	return e
}

// Redact replaces each secret in a message by its name.
func (e *Exchange) Redact(text string) string {
	if e.token != nil {
		text = e.token.labels.Replace(text)
	}
	return e.vault.Redact(text)
}

// Seal puts a placeholder in the place of each secret. A nil Exchange has none.
func (e *Exchange) Seal(text []byte) []byte {
	if e == nil {
		return text
	}
	for _, s := range e.secrets {
		var sealed []byte
		rest := text
		for at := s.find(rest); at != nil; at = s.find(rest) {
			spelling := s.escaping(string(rest[at[0]:at[1]]))
			sealed = append(sealed, rest[:at[0]]...)
			sealed = fmt.Appendf(sealed, "%s%s.%s%s~", placeholderStart, s.id, s.tag(e.job, e.destination(sealed)), spelling)
			rest = rest[at[1]:]
		}
		if sealed != nil {
			text = append(sealed, rest...)
		}
	}
	return text
}

// destination is the origin to which a secret may go back: that of the link which it is in, or else the one that answered.
func (e *Exchange) destination(before []byte) string {
	const longestLink = 8 << 10
	before = before[max(len(before)-longestLink, 0):]
	start, _, _ := bytes.Cut(before[bytes.LastIndexAny(before, " \t\r\n\"'<>")+1:], []byte("?"))
	if link, err := url.Parse(string(start)); err == nil && link.Host != "" && !bytes.HasSuffix(before, []byte(":")) {
		return Origin(link)
	}
	return e.origin
}

// SealJSON is Seal for the strings of valid JSON, however they are escaped.
func (e *Exchange) SealJSON(text []byte) []byte {
	if e == nil || !slices.ContainsFunc(e.secrets, func(s *secret) bool { return s.find(text) != nil || bytes.IndexByte(text, '\\') >= 0 }) {
		return text
	}
	return jsonx.ReplaceScalars(text, func(v gjson.Result, _ bool) string {
		if sealed := string(e.Seal([]byte(v.Str))); sealed != v.Str {
			return string(jsonx.Must(sealed))
		}
		return v.Raw
	})
}

// Place is where in a request a text goes.
type Place int

// The places.
const (
	InText Place = iota
	InJSON
	// AsLink is a whole URL that is only fetched, from a host that the graph lists.
	AsLink
)

// Open puts the secrets back that may go to the exchange's origin. Another host gets the placeholder, as a producer does.
// A nil Exchange opens nothing.
func (e *Exchange) Open(text string, place Place) (_ string, err error) {
	if e == nil || !strings.Contains(text, placeholderStart) {
		return text, nil
	}
	text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		parts := placeholder.FindStringSubmatch(match)
		i := slices.IndexFunc(e.secrets, func(s *secret) bool { return s.id == parts[1] })
		if i < 0 {
			return match
		}
		s := e.secrets[i]
		// A link needs no tag, so that paging goes on after the key is rotated, or in a later job.
		if !hmac.Equal([]byte(parts[2]), []byte(s.tag(e.job, e.origin))) && (place != AsLink || !s.sentTo(e.origin)) {
			if place == AsLink || s.sentTo(e.origin) { // which would take the placeholder for the secret
				err = failure.New(failure.Invalid, fmt.Sprintf("the request holds a placeholder for the secret %s, which this job did not get for this host", s.id))
			}
			return match
		}
		e.Opened = true
		if place == InJSON {
			return redact.InJSON(escapers[parts[3]](s.text))
		}
		return escapers[parts[3]](s.text)
	})
	return text, err
}

// Sealed reports whether text has a placeholder.
func Sealed(text string) bool { return strings.Contains(text, placeholderStart) }

// Origin is a URL's scheme, host and port.
func Origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + port
}
