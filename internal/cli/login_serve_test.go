package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
)

func TestLoginAndCallThroughTheGateway(t *testing.T) {
	user := newDesk(t)
	operator := *user
	operator.env = []string{"MAYFLY_CREDENTIALS=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}
	operator.login("operator", "--client-id", oidctest.PublicClient, user.url)

	addr, file := testkit.FreeAddr(t), filepath.Join(user.dir, "mcp.json")
	if err := os.WriteFile(file, fmt.Appendf(nil, `{
		"mcpServers": {
			"stored":    {"url": %[1]q},
			"service":   {"url": %[1]q, "oauth": {"grant": "client_credentials", "clientId": %[2]q, "clientSecret": %[3]q}},
			"exchanged": {"url": %[1]q, "oauth": {"grant": "token_exchange", "clientId": %[2]q, "clientSecret": %[3]q}},
			"wrong":     {"url": %[1]q, "oauth": {"grant": "client_credentials", "clientId": %[2]q, "clientSecret": "planted-secret"}}
		},
		"mayfly": {
			"publicUrl": "http://%[4]s",
			"auth": {"issuer": %[5]q, "requiredScopes": ["gateway"], "toolScopes": {"service__erase": ["danger"]}, "apiKeys": {"ci": "planted-key-0123456789"}},
			"rules": [{"allow": {"servers": ["*"]}, "groups": ["staff"]}, {"allow": {"servers": ["exchanged"]}}]
		}
	}`, user.url, oidctest.ServiceClient, oidctest.ServiceSecret, addr, user.provider.Issuer), 0o600); err != nil {
		t.Fatal(err)
	}
	gateway := testkit.Start(t, operator.env, "mayfly", "serve", "--config", file, "--listen", addr, "--admin", "off", "--state", t.TempDir(), "--verbose")
	testkit.AwaitPort(t, addr)
	all := "http://" + addr + "/mcp"

	user.run(1, "mayfly login "+all, "call", "stored__whoami", all)
	user.login("alice", "--client-id", oidctest.PublicClient, all)
	user.run(0, "you are operator", "call", "stored__whoami", all)
	user.run(0, "you are "+oidctest.ServiceClient, "call", "service__whoami", all)
	user.run(0, "you are alice", "call", "exchanged__whoami", all)
	user.run(1, "no access token", "call", "whoami", "--header", "Authorization: Bearer "+user.provider.Token(t, "alice", all, "gateway"), all+"/wrong")

	user.run(1, "mayfly login --scope=danger "+all, "call", "service__erase", all)
	user.login("alice", "--scope=danger", all)
	user.run(0, "you are "+oidctest.ServiceClient, "call", "service__erase", all)

	// One server's endpoint is a resource of its own, and bob is not staff.
	user.login("bob", "--client-id", oidctest.PublicClient, all+"/exchanged")
	user.run(0, "you are bob", "call", "whoami", all+"/exchanged")
	user.run(0, "you are alice", "call", "exchanged__whoami", all)
	user.run(1, "no access token", "call", "whoami", "--header", "Authorization: Bearer planted-key-0123456789", all+"/exchanged")
	user.run(1, "401", "call", "stored__whoami", "--header", "Authorization: Bearer "+user.provider.Token(t, "alice", all+"/exchanged", "gateway"), all)

	for _, secret := range []string{"eyJ", "planted", oidctest.ServiceSecret} {
		if strings.Contains(gateway.Output.String(), secret) {
			t.Errorf("the gateway's log holds %q", secret)
		}
	}
}
