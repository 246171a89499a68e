package cli

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
)

// ownLines logs errors, and what Coracle's own code has to say. The libraries' other lines would bury those.
type ownLines struct{ slog.Handler }

func (h ownLines) Handle(ctx context.Context, record slog.Record) error {
	caller, _ := runtime.CallersFrames([]uintptr{record.PC}).Next()
	if record.Level < slog.LevelError && !strings.Contains(caller.Function, "/coracle/internal/") {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h ownLines) WithAttrs(attrs []slog.Attr) slog.Handler {
	return ownLines{h.Handler.WithAttrs(attrs)}
}
func (h ownLines) WithGroup(name string) slog.Handler { return ownLines{h.Handler.WithGroup(name)} }
