package handover

import (
	"regexp"
	"strings"

	"github.com/cairn/cairn/internal/wire"
)

var (
	// particulars are the parts of an error that differ from job to job: words with a digit
	// in them, addresses, prefixed ids such as "req_XyZabcDEf", and the count of attempts.
	particulars = regexp.MustCompile(` after \d+ attempts?|[\w.+-]+@[\w.-]+|[\w-]*\d[\w-]*|\b[a-z]{2,8}_[a-z]*[A-Z]\w*`)
	// numbers finds each short word with a digit in it that follows a name, as in `"error_code": 20003` or `SQLSTATE 23505`.
	numbers = regexp.MustCompile(`([A-Za-z][A-Za-z_ -]{0,30}?)\\?["']?\s*[:=( >-]\s*\[?\s*\\?["']?(-?[A-Za-z_]{0,24}\d[\w.]{0,9})(?:[^\w.@:-]|[.:](?:\s|$)|$)`)
	// codeNames end the names under which a number says what went wrong. A bare "code" does, unless a word makes it someone's data.
	codeNames = regexp.MustCompile(`(?i)(?:^|[ _-])(?:(?:error|err|status|response|result|reason|decline|failure|fault|exit|return|sub|http|grpc|api)?_?codes?|` +
		`status|http|error|errno|error_?number|sqlstate|ora)$`)
	dataNames = regexp.MustCompile(`(?i)(?:postal|post|zip|area|promo|coupon|discount|voucher|gift|tracking|product|item|order|booking|customer|account|bank|sort|` +
		`tax|auth|authorization|approval|verification|confirmation|security|reference|country|currency)[ _-]code$`)
)

// cause fingerprints a raw error, so that dead letters can be grouped without holding it. Statuses and error codes count, and ids do not.
func cause(id, detail string) string {
	detail, _, _ = strings.Cut(detail, "\ngoroutine ") // a panic's stack
	if len(id) > 3 {
		detail = strings.ReplaceAll(detail, id, "0")
	}
	kept := particulars.ReplaceAllString(detail, "#")
	for rest := detail; ; {
		at := numbers.FindStringSubmatchIndex(rest)
		if at == nil {
			return wire.IDToken(kept)[:12]
		}
		if name := strings.TrimSpace(rest[at[2]:at[3]]); codeNames.MatchString(name) && !dataNames.MatchString(name) {
			kept += "\n" + rest[at[4]:at[5]]
		}
		rest = rest[at[5]:]
	}
}
