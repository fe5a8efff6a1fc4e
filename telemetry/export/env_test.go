package export

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

// The decision is tested alone, so that a wrong one dials nothing.
func TestOnlyASoundEndpointTurnsExportOn(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.example "
	for variables, want := range map[string]struct {
		protocol protocol
		says     string
	}{
		"": {},
		"OTEL_SERVICE_NAME=a OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=https://collector.example": {},
		"OTEL_TRACES_EXPORTER=otlp":                                            {off, "until OTEL_EXPORTER_OTLP_ENDPOINT names a collector"},
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector.example:4317":                   {off, "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL"},
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://u:planted@:4318":            {off, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must be a URL"},
		endpoint + "OTEL_EXPORTER_OTLP_HEADERS=a=1,b=planted%":                 {off, "OTEL_EXPORTER_OTLP_HEADERS: entry 2"},
		endpoint + "OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization:planted==": {off, "OTEL_EXPORTER_OTLP_TRACES_HEADERS: entry 1"},
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=udp":                           {off, `OTEL_EXPORTER_OTLP_PROTOCOL is "udp"`},
		endpoint + "OTEL_TRACES_EXPORTER=zipkin":                               {off, "only the otlp exporter"},
		endpoint:                                                               {overHTTP, ""},
		endpoint + "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc":                   {overGRPC, ""},
	} {
		t.Run("", func(t *testing.T) {
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			var said bytes.Buffer
			got, err := protocolFor("TRACES", slog.New(slog.NewTextHandler(&said, nil)))
			if err != nil {
				fmt.Fprint(&said, err)
			}
			if text := said.String(); got != want.protocol || !strings.Contains(text, want.says) || (text == "") != (want.says == "") || strings.Contains(text, "planted") {
				t.Errorf("%s: protocol %d, saying %q", variables, got, text)
			}
		})
	}
}
