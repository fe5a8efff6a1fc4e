package serve

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// maxFormerSecrets bounds the secrets that stay masked after they have left the config.
const maxFormerSecrets = 1024

// addSecrets masks secrets from now on. Earlier ones stay masked: they may
// still be valid, and a replaced upstream may still print them.
func (s *source) addSecrets(secrets []string) {
	former := slices.DeleteFunc(s.secrets, func(old string) bool { return slices.Contains(secrets, old) })
	s.secrets = append(former[max(0, len(former)-maxFormerSecrets):], secrets...)
	s.masker.SetSecrets(slices.Concat(s.secrets, environmentSecrets())...)
}

func environmentSecrets() (secrets []string) {
	for key := range strings.SplitSeq(os.Getenv(seal.KeysVariable), ",") {
		secrets = append(secrets, strings.TrimSpace(key))
	}
	for _, signal := range []string{"", "TRACES_", "METRICS_"} {
		for header := range strings.SplitSeq(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"HEADERS"), ",") {
			_, value, _ := strings.Cut(header, "=")
			plain, _ := url.PathUnescape(strings.TrimSpace(value))
			secrets = append(secrets, plain, plain[strings.LastIndexByte(plain, ' ')+1:])
		}
	}
	return secrets
}

// maskErrors keeps the operator's secrets from callers when an upstream
// repeats one in a failure, as in "the key sk-123 is not valid".
func maskErrors(next mcp.Handler, masker *redact.Masker) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		res, err := next.ServeMCP(ctx, req)
		if err != nil {
			return res, maskError(err, masker)
		}
		if string(res.Members.Get("isError")) == "true" {
			for _, name := range []string{"content", "structuredContent"} {
				if value := res.Members.Get(name); value != nil {
					res.Members = res.Members.With(name, masker.MaskJSON(redact.Known, value))
				}
			}
		}
		return res, nil
	})
}

func maskError(err error, masker *redact.Masker) error {
	masked := *mcp.AsError(err)
	message, data := masked.Message, masked.Data
	if masked.Message = masker.MaskAt(redact.Known, message); data != nil {
		masked.Data = masker.MaskJSON(redact.Known, data)
	}
	if masked.Message == message && string(masked.Data) == string(data) {
		return err
	}
	return &masked
}
