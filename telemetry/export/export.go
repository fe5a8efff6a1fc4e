// Package export sets up the OpenTelemetry SDK for package telemetry: OTLP
// where the standard OTEL_* variables name an endpoint, and a Prometheus page.
// Without an endpoint it dials nothing.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	promexporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// maxSeries leaves room for all the series that a telemetry wrapper allows itself.
const maxSeries = 10_000

// Options describes the program. Nil is the zero Options.
type Options struct {
	// Service and Version are service.name and service.version, unless
	// OTEL_SERVICE_NAME or OTEL_RESOURCE_ATTRIBUTES say otherwise.
	Service, Version string
	// Logger hears of variables that cannot be followed, and of exports that
	// fail. Nil is [slog.Default].
	Logger *slog.Logger
}

// Providers is a running SDK. It is not installed as OpenTelemetry's global one.
type Providers struct {
	// Tracer is a [noop.TracerProvider] unless traces are exported.
	Tracer trace.TracerProvider
	Meter  metric.MeterProvider
	// Prometheus serves Meter's metrics, and the Go runtime's and the process's.
	Prometheus http.Handler

	running []provider
}

type provider interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
}

// Start reads the environment and starts the exporters, without waiting for a
// collector. Call [Providers.Shutdown] before the program exits.
func Start(ctx context.Context, opts *Options) (*Providers, error) {
	o := *cmp.Or(opts, &Options{})
	o.Logger = cmp.Or(o.Logger, slog.Default())
	traces, tracesErr := protocolFor("TRACES", o.Logger)
	metrics, metricsErr := protocolFor("METRICS", o.Logger)
	if err := cmp.Or(tracesErr, metricsErr); err != nil {
		return nil, err
	}
	res, err := o.resource(ctx)
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	p := &Providers{Tracer: noop.NewTracerProvider()}
	if err := errors.Join(p.startTraces(ctx, traces, res, o.Logger), p.startMetrics(ctx, metrics, res, o.Logger)); err != nil {
		return nil, errors.Join(err, p.Shutdown(ctx))
	}
	return p, nil
}

// resource leaves out the command line, which may hold secrets.
func (o Options) resource(ctx context.Context) (*resource.Resource, error) {
	var attrs []attribute.KeyValue
	if o.Service != "" {
		attrs = append(attrs, semconv.ServiceName(o.Service))
	}
	if o.Version != "" {
		attrs = append(attrs, semconv.ServiceVersion(o.Version))
	}
	// The service detector tells replicas apart, with service.instance.id.
	return resource.New(ctx, resource.WithService(), resource.WithTelemetrySDK(), resource.WithAttributes(attrs...), resource.WithFromEnv())
}

func (p *Providers) startTraces(ctx context.Context, by protocol, res *resource.Resource, log *slog.Logger) (err error) {
	var exporter sdktrace.SpanExporter
	switch by {
	case overHTTP:
		exporter, err = otlptracehttp.New(ctx)
	case overGRPC:
		exporter, err = otlptracegrpc.New(ctx)
	}
	if by == off || err != nil {
		return err
	}
	tracer := sdktrace.NewTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(loggedSpans{exporter, log}))
	p.Tracer, p.running = tracer, append(p.running, tracer)
	return nil
}

func (p *Providers) startMetrics(ctx context.Context, by protocol, res *resource.Resource, log *slog.Logger) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	page, err := promexporter.New(promexporter.WithRegisterer(registry), promexporter.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(res), sdkmetric.WithReader(page), sdkmetric.WithCardinalityLimit(maxSeries)}
	var exporter sdkmetric.Exporter
	switch by {
	case overHTTP:
		exporter, err = otlpmetrichttp.New(ctx)
	case overGRPC:
		exporter, err = otlpmetricgrpc.New(ctx)
	}
	if err != nil {
		return err
	}
	if by != off {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(loggedMetrics{exporter, log})))
	}
	meter := sdkmetric.NewMeterProvider(options...)
	p.Meter, p.running = meter, append(p.running, meter)
	p.Prometheus = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	return nil
}

// Flush exports what is waiting, as a serverless function must before it returns.
func (p *Providers) Flush(ctx context.Context) error { return p.each(ctx, provider.ForceFlush) }

// Shutdown exports what is waiting and stops. It waits for a collector that is
// down until ctx ends or OTEL_EXPORTER_OTLP_TIMEOUT has passed.
func (p *Providers) Shutdown(ctx context.Context) error { return p.each(ctx, provider.Shutdown) }

func (p *Providers) each(ctx context.Context, do func(provider, context.Context) error) error {
	var err error
	for _, r := range p.running {
		err = errors.Join(err, do(r, ctx))
	}
	return err
}
