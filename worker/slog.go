package worker

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"github.com/tidwall/gjson"

	"github.com/cairn/cairn/internal/jsonx"
)

// Slog returns a [Config.Logger] that hands each line to log, with its level and its fields. log's handler
// decides which levels are kept, line by line.
func Slog(log *slog.Logger) *zerolog.Logger {
	to := slogBridge{log.Handler()}
	return new(zerolog.New(to).Sample(to))
}

// slogBridge reads the JSON that zerolog writes. As a sampler, it spares zerolog the lines that the handler would drop.
type slogBridge struct{ handler slog.Handler }

func (b slogBridge) Sample(level zerolog.Level) bool {
	return b.handler.Enabled(context.Background(), slogLevel(level))
}

func (b slogBridge) Write(line []byte) (int, error) { return b.WriteLevel(zerolog.NoLevel, line) }

func (b slogBridge) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	if !b.Sample(level) { // a logger with a sampler of its own has lost this one
		return len(line), nil
	}
	r := slog.NewRecord(time.Now(), slogLevel(level), "", 0)
	for key, value := range gjson.ParseBytes(line).ForEach {
		switch key.Str {
		case zerolog.MessageFieldName:
			r.Message = value.Str
		case zerolog.LevelFieldName:
		default:
			r.AddAttrs(slog.Attr{Key: key.Str, Value: slogValue(value)})
		}
	}
	return len(line), b.handler.Handle(context.Background(), r)
}

func slogLevel(level zerolog.Level) slog.Level {
	switch level {
	case zerolog.TraceLevel, zerolog.DebugLevel:
		return slog.LevelDebug
	case zerolog.WarnLevel:
		return slog.LevelWarn
	case zerolog.ErrorLevel, zerolog.FatalLevel, zerolog.PanicLevel:
		return slog.LevelError
	default:
		return slog.LevelInfo
	}
}

func slogValue(value gjson.Result) slog.Value {
	if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
		return slog.Int64Value(n)
	}
	return slog.AnyValue(jsonx.Value(value.Raw))
}
