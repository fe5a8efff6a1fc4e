package export

import (
	"context"
	"log/slog"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// These exporters log their failures. The SDK would print them, with the
// collector's reply, past the program's log and its masking.

type loggedSpans struct {
	sdktrace.SpanExporter
	log *slog.Logger
}

func (e loggedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.log.WarnContext(ctx, "spans were not exported", "spans", len(spans), "error", err)
	}
	return nil
}

type loggedMetrics struct {
	sdkmetric.Exporter
	log *slog.Logger
}

func (e loggedMetrics) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if err := e.Exporter.Export(ctx, metrics); err != nil {
		e.log.WarnContext(ctx, "metrics were not exported", "error", err)
	}
	return nil
}
