package serve

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/telemetry"
)

func TestAFloodOfRefusalsDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		f := newRefusals(&telemetry.Options{
			MeterProvider: noop.NewMeterProvider(), Logger: slog.New(slog.NewTextHandler(&log, nil)), Mask: new(redact.Masker).Mask,
		})
		refuse := func() {
			f.watch(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/"+strings.Repeat("x", 9000), nil), notFound)
		}
		for range refusalLinesAtOnce + 7 {
			refuse()
		}
		time.Sleep(time.Second)
		refuse()
		if got := log.String(); strings.Count(got, "\n") != refusalLinesAtOnce+1 || !strings.HasSuffix(got, " unlogged=7\n") || len(got) > 500*refusalLinesAtOnce {
			t.Errorf("it logged %d lines in %d bytes, ending %s", strings.Count(got, "\n"), len(got), got[max(0, len(got)-100):])
		}
	})
}
