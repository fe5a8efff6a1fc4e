package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/auth/oauth"
)

// credentials are what the suite gives a scenario in MCP_CONFORMANCE_CONTEXT.
type credentials struct {
	Issuer       string `json:"issuer"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	PrivateKey   string `json:"private_key_pem"`
	WorkloadJWT  string `json:"valid_jwt"`
	IDPIssuer    string `json:"idp_issuer"`
	IDPClientID  string `json:"idp_client_id"`
	IDToken      string `json:"idp_id_token"`
}

// httpClient returns the HTTP client that a scenario's server is reached with.
func httpClient(_ context.Context, scenario, serverURL string) (*http.Client, error) {
	var given credentials
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "{}")), &given); err != nil {
		return nil, fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
	}
	options := &oauth.Options{
		Grant:        oauth.AuthorizationCode{Open: visit},
		Issuer:       given.Issuer,
		ClientID:     given.ClientID,
		ClientSecret: given.ClientSecret,
		DPoP:         strings.HasPrefix(scenario, "auth/dpop"),
	}
	if given.PrivateKey != "" {
		options.PrivateKey = []byte(given.PrivateKey)
	}
	switch scenario {
	case "auth/basic-cimd":
		options.ClientMetadataURL = "https://conformance-test.local/client-metadata.json" // fixed by the suite
	case "auth/client-credentials-basic", "auth/client-credentials-jwt":
		options.Grant = oauth.ClientCredentials{}
	case "auth/wif-jwt-bearer":
		options.Grant = oauth.Workload{
			Assertion: func(context.Context, string) (string, error) { return given.WorkloadJWT, nil },
		}
	case "auth/enterprise-managed-authorization":
		options.Grant = oauth.Enterprise{
			Issuer: given.IDPIssuer, ClientID: given.IDPClientID,
			Assertion: func(context.Context) (string, error) { return given.IDToken, nil },
		}
	}
	t, err := oauth.New(serverURL, options)
	if err != nil {
		return nil, err
	}
	return t.Client(), nil
}

// visit stands in for the browser. The suite's pages consent by redirecting.
func visit(ctx context.Context, pageURL string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, pageURL, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
