package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"slices"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// Contents is what a resource's function returns: text, bytes, or a whole
// result, which can hold several parts and a cache hint. Parts without a URI or
// a MIME type get the resource's.
type Contents interface {
	string | []byte | *mcp.ReadResourceResult
}

type reader func(*call) (mcp.Result, error)

// Resource adds a resource, which fn reads. Without a Name it is named by its URI.
//
// The client is shown an [*mcp.Error] from fn, and [fs.ErrNotExist] as a
// resource that is not found. Of any other error it learns only that there was
// one. Resource panics if the definition is invalid or the URI is taken.
func Resource[Out Contents](s *Server, def mcp.Resource, fn func(context.Context) (Out, error)) {
	must(putResource(s, def, fn, refuse))
}

// SetResource adds or replaces a resource that comes from data. See [Resource].
func (s *Server) SetResource(def mcp.Resource, fn func(context.Context) (*mcp.ReadResourceResult, error)) error {
	return putResource(s, def, fn, replace)
}

func putResource[Out Contents](s *Server, def mcp.Resource, fn func(context.Context) (Out, error), duplicate onDuplicate) error {
	if u, err := url.Parse(def.URI); err != nil || u.Scheme == "" {
		return KindResource.invalid(def.URI, errors.New("that is not an absolute URI"))
	}
	def.Name = cmp.Or(def.Name, def.URI)
	return KindResource.invalid(def.URI, s.resources.put(s, def.URI, &def, func(c *call) (mcp.Result, error) {
		out, err := fn(c)
		if err != nil {
			return mcp.Result{}, err
		}
		return resourceResult(c, def.MIMEType, out)
	}, duplicate))
}

func resourceResult[Out Contents](c *call, mimeType string, out Out) (mcp.Result, error) {
	var read mcp.ReadResourceResult
	switch out := any(out).(type) {
	case string:
		return textResource(c, mimeType, out), nil
	case []byte:
		if out == nil {
			out = []byte{}
		}
		read.Contents = []mcp.ResourceContents{{Blob: out}}
	case *mcp.ReadResourceResult:
		if out == nil || len(out.Contents) == 0 {
			return mcp.Result{}, fs.ErrNotExist
		}
		read = *out
		read.Contents = slices.Clone(read.Contents)
	}
	for i := range read.Contents {
		part := &read.Contents[i]
		part.URI, part.MIMEType = cmp.Or(part.URI, c.req.Name), cmp.Or(part.MIMEType, mimeType)
	}
	read.TTLMs = max(read.TTLMs, 0)
	if c.req.IsRetry() {
		read.CacheHint = mcp.CacheHint{} // it rests on answers, which no cache key holds
	}
	if read.Scope != mcp.CachePublic || c.server.opts.Allow != nil {
		read.Scope = mcp.CachePrivate
	}
	return encodeResult(read)
}

// textResource quotes text once, straight into the result.
func textResource(c *call, mimeType, text string) mcp.Result {
	contents := make([]byte, 0, len(c.req.Name)+len(mimeType)+len(text)+len(text)/4+48)
	contents = scan.AppendQuote(append(contents, `[{"uri":`...), c.req.Name)
	if mimeType != "" {
		contents = scan.AppendQuote(append(contents, `,"mimeType":`...), mimeType)
	}
	contents = append(scan.AppendQuote(append(contents, `,"text":`...), text), `}]`...)
	return c.result(mcp.Member{Name: "contents", Value: contents}).WithCacheHint(mcp.CacheHint{})
}

// reader returns what reads a URI for a caller, or nil.
func (s *Server) reader(ctx context.Context, uri string) reader {
	read, ok := s.resources.get(uri)
	if !ok {
		return s.matchTemplate(ctx, uri)
	}
	if !s.allows(ctx, KindResource, uri) {
		return nil
	}
	return read
}

func (s *Server) readResource(c *call) (mcp.Result, error) {
	read := s.reader(c.Context, c.req.Name)
	if read == nil {
		return mcp.Result{}, mcp.ResourceNotFound(c.req.Name)
	}
	return c.round(read, func(c *call, err error) (mcp.Result, error) {
		if _, own := ownError(err); !own && errors.Is(err, fs.ErrNotExist) {
			return mcp.Result{}, mcp.ResourceNotFound(c.req.Name)
		}
		return mcp.Result{}, requestFailure(err)
	})
}
