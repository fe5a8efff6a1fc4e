// Tracedserver is a stdio server that exports its spans by the OTEL_* variables.
// Its one tool, baggage, returns the baggage that came with the call.
package main

import (
	"context"
	"errors"
	"log"

	"go.opentelemetry.io/otel/baggage"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	ctx := context.Background()
	providers, err := export.Start(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	s := server.New("traced", "1.0.0", nil)
	server.Tool(s, "baggage", "Return the call's baggage.", func(ctx context.Context, _ struct{}) (string, error) {
		return baggage.FromContext(ctx).String(), nil
	})
	h := telemetry.Server(s, &telemetry.Options{TracerProvider: providers.Tracer, MeterProvider: providers.Meter})
	if err := errors.Join(transport.ServeStdio(ctx, h, nil), providers.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
}
