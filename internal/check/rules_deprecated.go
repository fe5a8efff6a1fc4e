package check

import (
	"context"
	"errors"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/mcp"
)

// removalIn2027 is from the specification's registry of deprecated features.
const removalIn2027 = "the first revision released on or after 2027-07-28"

func deprecationRules() []rule {
	return []rule{{
		id: "roots", severity: Warning, removal: removalIn2027,
		problem: "Roots are deprecated.",
		fix:     "Take folders and files as tool arguments, as resource URIs or from the server's configuration.",
		find:    findQuestion(mcp.MethodListRoots),
	}, {
		id: "sampling", severity: Warning, removal: removalIn2027,
		problem: "Sampling is deprecated.",
		fix:     "Call a model provider's API from the server.",
		find:    findQuestion(mcp.MethodCreateMessage),
	}, {
		id: "include-context", severity: Warning, removal: "with sampling, in " + removalIn2027,
		problem: "Asking a client to add its context to a sampling request is deprecated.",
		fix:     `Leave includeContext out, or make it "none".`,
		find: func(_ context.Context, s *server, found evidence) {
			for _, q := range s.questions() {
				if value := q.Params.Text("includeContext"); value == "thisServer" || value == "allServers" {
					found("it asked with includeContext %q", value)
				}
			}
		},
	}, {
		id: "logging", severity: Warning, removal: removalIn2027,
		problem: "Sending log messages to the client is deprecated.",
		fix:     "Log to standard error on stdio, and use OpenTelemetry elsewhere.",
		find: func(_ context.Context, s *server, found evidence) {
			if s.capabilities().Get("logging") != nil {
				found("it declares the logging capability")
			}
			heard, _, _ := s.overheard()
			for _, m := range heard {
				if m.Method == mcp.NotifyLog && !s.modern {
					found("it sent %s", m.Method)
				}
			}
		},
	}, {
		id: "http-sse", severity: Warning, only: onLegacy, removal: "three months after SEP-2596 reached Final",
		problem: "The HTTP+SSE transport of 2024-11-05 is deprecated.",
		fix:     "Serve Streamable HTTP.",
		find: func(_ context.Context, s *server, found evidence) {
			if s.status.Transport == "sse" {
				found("a GET opened a stream with an endpoint event, and a POST to the URL failed")
			}
		},
	}, {
		id: "dynamic-registration", severity: Warning, only: onHTTP, removal: removalIn2027,
		problem: "New clients can sign in only through dynamic client registration, which is deprecated.",
		fix:     "Have the authorization server accept Client ID Metadata Documents.",
		find: func(ctx context.Context, s *server, found evidence) {
			ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
			defer cancel()
			r, err := s.line.(*httpLine).tokens.Registration(ctx)
			if err != nil && !errors.Is(err, oauth.ErrNotProtected) {
				s.skip("dynamic-registration", "%.200v", err)
			} else if r.Dynamic && !r.Documents {
				found("%.120q has a registration_endpoint, and no client_id_metadata_document_supported", r.Issuer)
			}
		},
	}}
}

// questions returns what the server has asked of the client, in either era's way.
func (s *server) questions() (questions []mcp.InputRequest) {
	if s.call != nil {
		questions = append(questions, s.call.questions...)
	}
	heard, _, _ := s.overheard()
	for _, m := range heard {
		if m.IsRequest() {
			questions = append(questions, mcp.InputRequest{Method: m.Method, Params: m.Members})
		}
	}
	return questions
}

func findQuestion(method string) func(context.Context, *server, evidence) {
	return func(_ context.Context, s *server, found evidence) {
		for _, q := range s.questions() {
			if q.Method == method {
				found("it asked for %s", method)
			}
		}
	}
}
