package export

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

type protocol int

const (
	off protocol = iota
	overHTTP
	overGRPC
)

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpVariables returns the names of a setting for one signal, and for all.
func otlpVariables(signal, setting string) (own, shared string) {
	return "OTEL_EXPORTER_OTLP_" + signal + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting
}

// protocolFor says how a signal is exported. The exporters read the variables
// for themselves, but they fall back on localhost when an endpoint is missing
// or malformed, and print a malformed header, so those are settled here.
func protocolFor(signal string, log *slog.Logger) (protocol, error) {
	choice := "OTEL_" + signal + "_EXPORTER"
	chosen := strings.FieldsFunc(strings.ToLower(env(choice)), func(r rune) bool { return r == ',' || r == ' ' })
	if strings.EqualFold(env("OTEL_SDK_DISABLED"), "true") {
		return off, nil
	}
	for _, exporter := range chosen {
		if exporter != "otlp" && exporter != "none" && exporter != "prometheus" {
			log.Warn("only the otlp exporter is supported", "variable", choice, "exporter", exporter)
		}
	}
	if len(chosen) > 0 && !slices.Contains(chosen, "otlp") {
		return off, nil
	}
	own, shared := otlpVariables(signal, "ENDPOINT")
	if env(own) == "" && env(shared) == "" {
		if len(chosen) > 0 {
			log.Warn("nothing is exported until "+shared+" names a collector", "variable", choice)
		}
		return off, nil
	}
	ownHeaders, sharedHeaders := otlpVariables(signal, "HEADERS")
	if err := cmp.Or(checkEndpoint(own), checkEndpoint(shared), checkHeaders(ownHeaders), checkHeaders(sharedHeaders)); err != nil {
		return off, err
	}
	name, shared := otlpVariables(signal, "PROTOCOL")
	if env(name) == "" {
		name = shared
	}
	switch strings.ToLower(env(name)) {
	case "", "http/protobuf", "http/json":
		return overHTTP, nil
	case "grpc":
		return overGRPC, nil
	}
	return off, fmt.Errorf("%s is %q; use http/protobuf, http/json or grpc", name, env(name))
}

func checkEndpoint(name string) error {
	if u, err := url.Parse(env(name)); env(name) != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "") {
		return fmt.Errorf("%s must be a URL that begins with http:// or https://", name)
	}
	return nil
}

func checkHeaders(name string) error {
	if env(name) == "" {
		return nil
	}
	for i, pair := range strings.Split(env(name), ",") {
		key, value, ok := strings.Cut(pair, "=")
		if _, err := url.PathUnescape(value); pair != "" && (!ok || err != nil || !httpguts.ValidHeaderFieldName(strings.TrimSpace(key))) {
			return fmt.Errorf("%s: entry %d must be name=value, with the value percent-encoded", name, i+1)
		}
	}
	return nil
}
