package servers

import (
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/store"
)

// AddMailFlags adds the limits of a program that stores signals.
func AddMailFlags(set *pflag.FlagSet) *store.MailLimits {
	l, usual := &store.MailLimits{}, store.MailLimits{}.WithDefaults()
	cli.Duration(set, &l.Lifetime, "signal-lifetime", usual.Lifetime, "how long a signal that nobody reads is kept, and any signal's id")
	cli.Positive(set, &l.Signals, "max-mailbox-signals", usual.Signals, "unread signals of one name and key")
	cli.Positive(set, &l.Bytes, "max-mailbox-bytes", usual.Bytes, "bytes of unread signals of one name and key")
	cli.Group(set, "Signal flags (give every worker and `cairn serve` the same)", "signal-lifetime", "max-mailbox-signals", "max-mailbox-bytes")
	return l
}
