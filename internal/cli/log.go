package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli/term"
)

// Log is the log settings of a command that keeps running.
type Log struct{ level, format string }

// AddLog adds --log-level and --log-format.
func AddLog(cmd *cobra.Command) *Log {
	l := &Log{}
	Choice(cmd, cmd.Flags(), &l.level, "log-level", "info", []string{"debug", "info", "warn", "error"}, "the least that is logged")
	Choice(cmd, cmd.Flags(), &l.format, "log-format", "auto", []string{"auto", "text", "json"}, "auto is text on a terminal and JSON elsewhere")
	return l
}

// Logger returns a logger on the command's standard error.
func (l *Log) Logger(cmd *cobra.Command) zerolog.Logger {
	out := cmd.ErrOrStderr()
	if l.format == "text" || l.format == "auto" && term.Is(out) && !JSON(cmd) {
		out = console(out)
	}
	level, _ := zerolog.ParseLevel(l.level) // the flag allows no other
	// zerolog's own timestamp is in whole seconds unless a global is changed.
	stamp := zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str(zerolog.TimestampFieldName, time.Now().UTC().Format("2006-01-02T15:04:05.000Z"))
	})
	return zerolog.New(zerolog.SyncWriter(out)).Level(level).Hook(stamp)
}

// TextLogger is for the rare warnings of a command that has no log settings.
func TextLogger(cmd *cobra.Command) zerolog.Logger {
	return (&Log{level: "warn", format: "text"}).Logger(cmd)
}

// console quotes odd field values by itself, but prints messages, names and nested values as they are.
func console(out io.Writer) io.Writer {
	return zerolog.ConsoleWriter{
		Out: out, NoColor: !term.StyleOf(out).On(), TimeFormat: "15:04:05.000",
		FormatPrepare: func(fields map[string]any) error {
			if message, ok := fields[zerolog.MessageFieldName].(string); ok {
				fields[zerolog.MessageFieldName] = term.Visible(message)
			}
			for name, value := range fields {
				if visible := term.Visible(name); visible != name {
					delete(fields, name)
					fields[visible] = value
				}
			}
			return nil
		},
		FormatFieldValue: func(value any) string {
			if raw, ok := value.([]byte); ok {
				return term.JSON(raw)
			}
			return term.Visible(fmt.Sprint(value))
		},
	}
}
