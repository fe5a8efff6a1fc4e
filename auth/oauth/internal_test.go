package oauth

import (
	"net/url"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/internal/bearer"
)

var challenges = map[string]challenge{
	``:       {},
	`Bearer`: {},
	`Bearer resource_metadata="https://a.test/m?x=1,2", scope="a  b a"`:                       {metadataURL: "https://a.test/m?x=1,2", scopes: []string{"a", "b"}},
	`bearer ERROR = insufficient_scope resource_metadata=https://a.test/m?x=1`:                {code: insufficientScope, metadataURL: "https://a.test/m?x=1"},
	`Negotiate YWJj==, Basic realm="x", scope="not ours", Bearer scope="ours"`:                {scopes: []string{"ours"}},
	`Bearer error_description="say \", scope=\"evil\"", error="invalid_token", DPoP algs="a"`: {code: "invalid_token", dpop: true},
	`Bearer scope="cut`: {scopes: []string{"cut"}},
}

func TestChallengesAsServersWriteThem(t *testing.T) {
	for header, want := range challenges {
		if got := parseChallenge(header); !reflect.DeepEqual(*got, want) {
			t.Errorf("%s: got %+v, want %+v", header, *got, want)
		}
	}
}

func FuzzParseChallenge(f *testing.F) {
	for header := range challenges {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		for _, scope := range parseChallenge(header).scopes {
			if !discovery.ValidScope(scope) {
				t.Errorf("scope %q", scope)
			}
		}
	})
}

func TestExchangedTokensAreBounded(t *testing.T) {
	tr, err := New("https://mcp.test", &Options{ClientID: "gateway", Grant: TokenExchange{}})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 20_000 {
		tr.holderFor(bearer.With(t.Context(), &bearer.Credential{Token: strconv.Itoa(i)}))
	}
	if tr.perCaller.CleanUp(); tr.perCaller.EstimatedSize() > 8192 {
		t.Errorf("%d are kept", tr.perCaller.EstimatedSize())
	}
}

func TestFormatOneIsStillRead(t *testing.T) {
	server, _ := url.Parse("https://mcp.test/mcp")
	s := &store{dir: filepath.Join("testdata", "format1")}
	l := (&Transport{server: server, store: s}).boundLogin()
	if l == nil || l.Token.header[0] != "Bearer sample-access" || l.Token.Refresh != "sample-refresh" || l.Token.Expires.Unix() != 2000 ||
		l.Client.ID != "desktop" || l.Authority.Server.TokenEndpoint != "https://login.test/token" || s.issuerOf(server, "desktop") != "https://login.test" {
		t.Errorf("read %+v", l)
	}
}
