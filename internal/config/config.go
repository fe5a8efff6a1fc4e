// Package config reads the MCP configuration files that people already have,
// with Mayfly's optional keys, into plain structs.
//
// A zero value means that the file did not say, so whoever uses it supplies the default.
package config

import (
	"net/http"
	"slices"
	"time"
)

// CallerDir stands for a folder of the caller's own. It is left in Args and
// Env for the gateway to replace, and appears only with [IsolationCaller].
const CallerDir = "${mayfly:callerDir}"

// A Config is one file, with its variables expanded and its paths absolute.
type Config struct {
	// Servers are those that are switched on, in order of name.
	Servers []Server
	Settings
	// Secrets are the values to mask in logs, in order.
	Secrets []string
	// Files are the files that were read, the config itself first.
	Files []string
	// Warnings are for the operator: servers that were passed over, and keys that look misspelt.
	Warnings []string
}

// A Server is one upstream. It has either a Command or a URL.
type Server struct {
	Name string

	Command  string
	Args     []string
	Env      []string // NAME=value, in order of name
	UnsetEnv []string // names that the child must not inherit
	Dir      string

	URL       string
	Headers   http.Header
	Transport Transport
	// ForwardHeaders are the callers' headers to pass on, in canonical form.
	ForwardHeaders []string
	OAuth          *OAuth

	// IncludeTools is nil for all tools; empty, it is none. See [Server.HasTool].
	IncludeTools []string
	ExcludeTools []string

	Isolation      Isolation
	MaxConcurrent  int
	MaxProcesses   int
	MaxRequestSize int64
	Roots          []string // file URIs
	TaskAfter      time.Duration
	IdleTimeout    time.Duration
	ListTTL        *time.Duration // 0 keeps no list
}

// HasTool reports whether the file leaves a tool switched on.
func (s *Server) HasTool(name string) bool {
	return (s.IncludeTools == nil || slices.Contains(s.IncludeTools, name)) && !slices.Contains(s.ExcludeTools, name)
}

// A Transport is what a file says of how a URL is served.
type Transport string

// The transports of a server with a URL.
const (
	TransportAuto Transport = "auto"
	TransportHTTP Transport = "http" // Streamable HTTP
	TransportSSE  Transport = "sse"  // the HTTP+SSE of 2024
)

// An Isolation says whose process a stdio server is.
type Isolation string

// The isolations.
const (
	IsolationCaller Isolation = "caller" // one process for each caller
	IsolationSingle Isolation = "single" // one in the whole cluster
	IsolationShared Isolation = "shared" // one on every replica
)

// OAuth is how Mayfly gets tokens for an upstream.
type OAuth struct {
	Grant          Grant // never empty
	ClientID       string
	ClientSecret   string
	PrivateKeyFile string
	Issuer         string
	Scopes         []string
}

// A Grant is a way to get a token.
type Grant string

// The grants.
const (
	GrantLogin             Grant = "login" // the token that `mayfly login` stored
	GrantClientCredentials Grant = "client_credentials"
	GrantTokenExchange     Grant = "token_exchange"
)

// Settings are the keys under "mayfly".
type Settings struct {
	Listen          string
	Admin           string // an address, or "off"
	State           string
	Cluster         Cluster
	NoAuth          bool
	PublicURL       string
	AllowedHosts    []string
	AllowedOrigins  []string
	TLS             KeyPair
	MaxNameLength   int
	LogArguments    bool
	ShutdownTimeout time.Duration
	KeepAlive       time.Duration
	CacheSize       *int64 // 0 switches the cache off
	Limits          Limits
	Auth            *Auth // nil without authentication
	Rules           []Rule
}

// A KeyPair names the files of a certificate and its key: both or neither.
type KeyPair struct {
	CertFile string
	KeyFile  string
}

// Cluster is the way to an external NATS.
type Cluster struct {
	URL             string // or several, with commas
	CredentialsFile string
	CAFile          string
	KeyPair
}

// Limits bound what clients may ask of one replica. Sizes are in bytes.
type Limits struct {
	MessageSize   int64
	Nesting       int
	HeaderSize    int64
	ReadTimeout   time.Duration
	CallsInFlight int
	Listeners     int
	BufferedSize  int64
	PerCaller     CallerLimits
}

// CallerLimits bound each caller.
type CallerLimits struct {
	RequestsPerSecond float64
	Burst             int
	Concurrent        int
}

// Auth is how callers are authenticated. It has an Issuer, APIKeys or both.
type Auth struct {
	Issuer         string
	Audiences      []string
	Scopes         []string // advertised
	RequiredScopes []string
	ToolScopes     map[string][]string // by a pattern of tool names
	IdentityClaim  string
	GroupsClaim    string
	Introspection  *Introspection
	APIKeys        map[string]string // by the caller's name
}

// Introspection is how opaque tokens are checked. An empty URL is the issuer's own.
type Introspection struct {
	URL          string
	ClientID     string
	ClientSecret string
}

// A Rule allows or denies some things to some callers. A list is nil where
// the file has none, and is never empty; one of the first four is set.
type Rule struct {
	Deny bool

	Servers, Tools, Prompts, Resources []string // patterns

	Callers, Scopes, Groups []string
}
