package serve

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// upstreams turns a file's servers into the gateway's.
type upstreams struct {
	lineage    string
	deployment string // "" if no request can come back here
	dial       transport.DialOptions
	clients    map[string]*client // those in force, by the server's name
}

// A client is how one URL is reached. The gateway keeps an upstream's
// connections for as long as it is given the same *http.Client.
type client struct {
	clientSettings
	http *http.Client
}

type clientSettings struct {
	url        string
	oauth      *config.OAuth
	privateKey []byte
	forward    []string
}

// translate returns the gateway's config, and the clients that it uses.
func (u *upstreams) translate(file *config.Config) (gateway.Config, map[string]*client, error) {
	out := gateway.Config{MaxNameLength: file.MaxNameLength}
	clients := map[string]*client{}
	for i := range file.Servers {
		s := &file.Servers[i]
		up := gateway.Upstream{
			Name: s.Name, IncludeTools: s.IncludeTools, ExcludeTools: s.ExcludeTools, TaskAfter: s.TaskAfter,
			Connection: u.connection(s),
		}
		if s.URL != "" {
			c, err := u.client(s)
			if err != nil {
				return out, nil, fmt.Errorf("server %q: %w", s.Name, err)
			}
			up.Dial.HTTPClient, clients[s.Name] = c.http, c
		}
		out.Upstreams = append(out.Upstreams, up)
	}
	for _, r := range file.Rules {
		out.Rules = append(out.Rules, gateway.Rule{
			Deny: r.Deny, Callers: r.Callers, Scopes: r.Scopes, Groups: r.Groups,
			Servers: r.Servers, Tools: r.Tools, Prompts: r.Prompts, Resources: r.Resources,
		})
	}
	if file.Auth != nil {
		out.ToolScopes = file.Auth.ToolScopes
	}
	return out, clients, nil
}

func (u *upstreams) connection(s *config.Server) gateway.Connection {
	c := gateway.Connection{
		URL: s.URL, Dial: u.dial, Isolation: gateway.Isolation(s.Isolation), MaxProcesses: s.MaxProcesses, IdleTimeout: s.IdleTimeout,
		PerCaller: len(s.ForwardHeaders) > 0 || s.OAuth != nil && s.OAuth.Grant == config.GrantTokenExchange,
	}
	c.Dial.MaxConcurrent, c.Dial.RequestSize, c.Dial.SSE = s.MaxConcurrent, s.MaxRequestSize, s.Transport == config.TransportSSE
	if s.ListTTL != nil {
		c.Dial.Legacy.ListTTL = cmp.Or(*s.ListTTL, -1)
	}
	if s.Roots != nil {
		c.Dial.Legacy.Roots = make([]mcp.Root, len(s.Roots))
		for i, uri := range s.Roots {
			c.Dial.Legacy.Roots[i].URI = uri
		}
	}
	if s.URL == "" {
		c.Command = transport.Command{Path: s.Command, Args: s.Args, Dir: s.Dir, Env: slices.Concat(s.Env, s.UnsetEnv, []string{u.lineage})}
		return c
	}
	if c.Dial.Header = s.Headers.Clone(); u.deployment != "" {
		if c.Dial.Header == nil {
			c.Dial.Header = http.Header{}
		}
		c.Dial.Header.Add(viaHeader, via(u.deployment, s.URL))
	}
	return c
}

func (u *upstreams) client(s *config.Server) (c *client, err error) {
	c = &client{clientSettings: clientSettings{url: s.URL, oauth: s.OAuth, forward: s.ForwardHeaders}}
	if s.OAuth != nil && s.OAuth.PrivateKeyFile != "" {
		if c.privateKey, err = os.ReadFile(s.OAuth.PrivateKeyFile); err != nil {
			return nil, fmt.Errorf("oauth.privateKeyFile: %w", err)
		}
	}
	if was := u.clients[s.Name]; was != nil && reflect.DeepEqual(was.clientSettings, c.clientSettings) {
		return was, nil
	}
	tokens, err := oauth.New(s.URL, c.oauthOptions())
	if err != nil {
		return nil, err
	}
	if c.http = tokens.Client(); len(c.forward) > 0 {
		c.http.Transport = &forwarder{server: s.Name, next: c.http.Transport}
	}
	return c, nil
}

func (c *clientSettings) oauthOptions() *oauth.Options {
	opts := &oauth.Options{StoreDir: oauth.DefaultStoreDir(), PrivateKey: c.privateKey}
	if o := c.oauth; o != nil {
		opts.ClientID, opts.ClientSecret, opts.Issuer, opts.Scopes = o.ClientID, o.ClientSecret, o.Issuer, o.Scopes
		switch o.Grant {
		case config.GrantClientCredentials:
			opts.Grant = oauth.ClientCredentials{}
		case config.GrantTokenExchange:
			opts.Grant = oauth.TokenExchange{}
		}
	}
	return opts
}
