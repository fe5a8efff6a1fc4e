package export_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
)

func ExampleStart() {
	ctx := context.Background()
	s := server.New("shop", "1.0.0", nil)
	server.Tool(s, "hours", "Say when the shop is open.", func(context.Context, struct{}) (string, error) { return "9 to 5", nil })

	log := telemetry.NewLog(os.Stderr, nil)
	defer func() { _ = log.Flush(ctx) }()
	providers, err := export.Start(ctx, &export.Options{Service: "shop", Logger: log.Logger})
	if err != nil {
		panic(err)
	}
	defer func() { _ = providers.Shutdown(ctx) }()

	// Give h to a transport in place of s, and serve providers.Prometheus at /metrics.
	h := telemetry.Server(s, &telemetry.Options{
		TracerProvider: providers.Tracer,
		MeterProvider:  providers.Meter,
		Logger:         log.Logger,
	})

	if _, err := client.New(h, nil).CallTool(ctx, "hours", nil); err != nil {
		panic(err)
	}
	page := httptest.NewRecorder()
	providers.Prometheus.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.Contains(line, "_count") && strings.Contains(line, "hours") {
			fmt.Print(line)
		}
	}
	// Output:
	// mcp_server_operation_duration_seconds_count{gen_ai_operation_name="execute_tool",gen_ai_tool_name="hours",mcp_method_name="tools/call",mcp_protocol_version="2026-07-28"} 1
}
