package redact

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
)

// Handler returns a Handler that passes every message and value through mask,
// usually [Masker.Mask], and hides the values of keys that name a credential.
// Values that are not slog's own kinds arrive as text. A record of slog's own
// kinds with nothing to hide is passed on without being copied.
func Handler(next slog.Handler, mask func(string) string) slog.Handler {
	return &handler{next, mask}
}

type handler struct {
	next slog.Handler
	mask func(string) string
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h *handler) Handle(ctx context.Context, r slog.Record) error {
	r.Message = h.mask(r.Message)
	clean := true
	r.Attrs(func(a slog.Attr) bool {
		clean = h.isClean(a)
		return clean
	})
	if clean {
		return h.next.Handle(ctx, r)
	}
	masked := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.Attrs(func(a slog.Attr) bool {
		masked.AddAttrs(h.attr(a))
		return true
	})
	return h.next.Handle(ctx, masked)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{h.next.WithAttrs(h.attrs(attrs)), h.mask}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.next.WithGroup(name), h.mask}
}

func (h *handler) isClean(a slog.Attr) bool {
	switch a.Value.Kind() {
	case slog.KindString:
		return h.mask(a.Value.String()) == a.Value.String() && !namesCredential(a.Key)
	case slog.KindAny, slog.KindGroup, slog.KindLogValuer:
		return false
	}
	return true
}

func (h *handler) attrs(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for i, a := range attrs {
		attrs[i] = h.attr(a)
	}
	return attrs
}

func (h *handler) attr(a slog.Attr) slog.Attr {
	a.Value = a.Value.Resolve()
	switch kind := a.Value.Kind(); {
	case kind == slog.KindGroup:
		a.Value = slog.GroupValue(h.attrs(a.Value.Group())...)
	case kind != slog.KindString && (kind != slog.KindAny || a.Value.Any() == nil):
	case namesCredential(a.Key):
		a.Value = slog.StringValue(Hidden)
	default:
		a.Value = slog.StringValue(h.mask(textOf(a.Value.Any())))
	}
	return a
}

func textOf(v any) string {
	switch v := v.(type) {
	case string, error, fmt.Stringer:
		return fmt.Sprint(v)
	case []byte:
		return string(v)
	}
	data, err := json.Marshal(v, scan.Stable)
	if err != nil {
		return fmt.Sprintf("%+v", v)
	}
	if text, ok := scan.Name(data); ok {
		return text
	}
	return string(data)
}
