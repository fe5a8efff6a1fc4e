package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/spelling"
)

const section = "mayfly"

func (r *reader) settings(root *value) {
	// To ignore a misspelt section would be to serve without its authentication and rules.
	for _, member := range root.children {
		if member.name != section && spelling.Nearest(member.name, []string{section}) != "" {
			r.fail(member, "must be spelt %q", section)
		}
	}
	s, v := &r.config.Settings, r.get(root, section)
	r.only(v, keys{
		"listen":          into(&s.Listen, r.address),
		"admin":           into(&s.Admin, r.admin),
		"state":           into(&s.State, r.path),
		"cluster":         into(&s.Cluster, r.cluster),
		"noAuth":          into(&s.NoAuth, r.boolean),
		"publicUrl":       into(&s.PublicURL, r.webURL),
		"allowedHosts":    into(&s.AllowedHosts, r.listOf(r.host)),
		"allowedOrigins":  into(&s.AllowedOrigins, r.listOf(r.origin)),
		"tls":             func(v *value) { s.TLS = r.keyPair(v, keys{}) },
		"maxNameLength":   into(&s.MaxNameLength, r.count),
		"logArguments":    into(&s.LogArguments, r.boolean),
		"shutdownTimeout": into(&s.ShutdownTimeout, r.duration),
		"keepAlive":       into(&s.KeepAlive, r.duration),
		"cacheSize":       into(&s.CacheSize, r.sizeOrZero),
		"limits":          into(&s.Limits, r.limits),
		"auth":            into(&s.Auth, r.auth),
		"rules":           into(&s.Rules, r.rules),
	})
	if s.NoAuth && s.Auth != nil {
		r.fail(v, `has both "auth" and "noAuth"; keep one`)
	}
	for _, stray := range r.all(root, "auth", "rules") {
		if r.all(stray, "issuer", "apiKeys") != nil || slices.ContainsFunc(stray.children, r.isRule) {
			r.fail(stray, "has no effect here; move it under %q", section)
		}
	}
}

func (r *reader) admin(v *value) string {
	if text := r.word(v); text == "off" || text == "false" {
		return "off"
	}
	return r.address(v)
}

func (r *reader) host(v *value) string {
	host := r.word(v)
	if strings.ContainsAny(host, "/ ,") {
		r.fail(v, `must be one host, such as "mcp.example.com", with no scheme or path`)
	}
	return host
}

func (r *reader) origin(v *value) string {
	origin := strings.TrimSuffix(r.word(v), "/")
	if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || !strings.EqualFold(u.Scheme+"://"+u.Host, origin)) {
		r.fail(v, `must be a scheme and a host, such as "https://app.example.com", with no path`)
	}
	return origin
}

// keyPair reads an object that has cert and key, and the other keys.
func (r *reader) keyPair(v *value, other keys) (pair KeyPair) {
	other["cert"], other["key"] = into(&pair.CertFile, r.pemFile), into(&pair.KeyFile, r.pemFile)
	if r.only(v, other); (pair.CertFile == "") != (pair.KeyFile == "") {
		r.fail(v, `needs both "cert" and "key"`)
	}
	return pair
}

// pemFile refuses a key in place of its path, since paths are shown in errors.
func (r *reader) pemFile(v *value) string {
	path := r.path(v)
	if strings.Contains(path, "-----BEGIN") {
		r.fail(v, "must be the path of a file, not its content")
	}
	return path
}

func (r *reader) cluster(v *value) (c Cluster) {
	if v.kind != objectKind {
		return Cluster{URL: r.natsURLs(v)}
	}
	r.only(v, keys{
		"url":         into(&c.URL, r.natsURLs),
		"credentials": into(&c.CredentialsFile, r.pemFile),
		"tls":         func(v *value) { c.KeyPair = r.keyPair(v, keys{"ca": into(&c.CAFile, r.pemFile)}) },
	})
	return c
}

func (r *reader) natsURLs(v *value) string {
	urls := strings.Split(strings.Join(r.words(v), ","), ",")
	for i := range urls {
		urls[i] = strings.TrimSpace(urls[i])
		if u, err := url.Parse(urls[i]); err != nil || u.Host == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			r.fail(v, `must be a URL such as "nats://nats.example.com:4222", or several`)
		}
		r.noteURL(urls[i])
	}
	return strings.Join(urls, ",")
}

func (r *reader) limits(v *value) (l Limits) {
	r.only(v, keys{
		"messageSize":   into(&l.MessageSize, r.size),
		"nesting":       into(&l.Nesting, r.count),
		"headerSize":    into(&l.HeaderSize, r.size),
		"readTimeout":   into(&l.ReadTimeout, r.duration),
		"callsInFlight": into(&l.CallsInFlight, r.count),
		"listeners":     into(&l.Listeners, r.count),
		"bufferedSize":  into(&l.BufferedSize, r.size),
		"perCaller": func(v *value) {
			r.only(v, keys{
				"requestsPerSecond": into(&l.PerCaller.RequestsPerSecond, r.rate),
				"burst":             into(&l.PerCaller.Burst, r.count),
				"concurrent":        into(&l.PerCaller.Concurrent, r.count),
			})
			if l.PerCaller.Burst > 0 && l.PerCaller.RequestsPerSecond == 0 {
				r.fail(v, `has "burst", which needs "requestsPerSecond"`)
			}
		},
	})
	return l
}
