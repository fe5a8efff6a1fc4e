package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// Log returns a logger whose records go to the client, if its request asked for
// their level, and nowhere else. Keep secrets out of them. The levels between
// and above slog's own are notice (2), critical (12), alert (16) and emergency (20).
func Log(ctx context.Context) *slog.Logger {
	c := callOf(ctx)
	if c == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(logHandler{call: c})
}

func logLevel(level slog.Level) mcp.LogLevel {
	switch {
	case level >= 20:
		return mcp.LogEmergency
	case level >= 16:
		return mcp.LogAlert
	case level >= 12:
		return mcp.LogCritical
	case level >= slog.LevelError:
		return mcp.LogError
	case level >= slog.LevelWarn:
		return mcp.LogWarning
	case level >= 2:
		return mcp.LogNotice
	case level >= slog.LevelInfo:
		return mcp.LogInfo
	}
	return mcp.LogDebug
}

// A logHandler sends a bare message as a string, and one with attributes as a
// flat object whose names are joined to their groups' by dots.
type logHandler struct {
	call   *call
	prefix string
	fields mcp.Object
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return h.call.req.Meta.LogLevel.Admits(logLevel(level))
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.prefix += name + "."
	return h
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		h.fields = withAttr(h.fields, h.prefix, a)
	}
	return h
}

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	for a := range r.Attrs {
		h.fields = withAttr(h.fields, h.prefix, a)
	}
	data := mcp.Quote(r.Message)
	if len(h.fields) > 0 {
		data = slices.Concat(mcp.Object{{Name: slog.MessageKey, Value: data}}, h.fields.Without(slog.MessageKey)).Raw()
	}
	h.call.sending.Lock()
	defer h.call.sending.Unlock()
	if h.call.silent {
		return errNoCall
	}
	return h.call.req.Notify(mcp.Notification{
		Method: mcp.NotifyLog,
		Params: mcp.Object{{Name: "level", Value: mcp.Quote(string(logLevel(r.Level)))}, {Name: "data", Value: data}},
	})
}

func withAttr(fields mcp.Object, prefix string, a slog.Attr) mcp.Object {
	switch v := a.Value.Resolve().Any().(type) {
	case []slog.Attr:
		if a.Key != "" {
			prefix += a.Key + "."
		}
		for _, inner := range v {
			fields = withAttr(fields, prefix, inner)
		}
		return fields
	case error:
		return fields.With(prefix+a.Key, mcp.Quote(withoutCauses(v.Error(), v)))
	default:
		if a.Key == "" {
			return fields
		}
		encoded, err := json.Marshal(v, scan.Stable)
		if err != nil {
			encoded = mcp.Quote(fmt.Sprint(v))
		}
		return fields.With(prefix+a.Key, encoded)
	}
}
