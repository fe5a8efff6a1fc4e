package server

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mayfly/mayfly/internal/fileuri"
	"github.com/mayfly/mayfly/mcp"
)

// maxURISize bounds the work of matching a URI against templates.
const maxURISize = 8 << 10

type template struct {
	textFields
	pattern  *uritemplate.Template
	prefix   string // what comes before the first variable
	literals int    // how much of it is not variables
	read     func(*call, mcp.Object) (mcp.Result, error)
}

var (
	expression = regexp.MustCompile(`\{[^}]*\}`)
	unescaped  = regexp.MustCompile(`[^!-~]+`) // what people leave as it is in a URI
)

// Template adds the resources whose URIs fit an RFC 6570 template. Its
// variables fill the fields of In, a struct, as a prompt's arguments do. They
// are percent-decoded and can hold anything, "../" included, except in a file
// URI: one with a ".." segment is not found.
//
// A resource with the very URI comes first, then the template with the most
// literal text. Errors and panics are as for [Resource].
func Template[In any, Out Contents](s *Server, def mcp.ResourceTemplate, fn func(context.Context, In) (Out, error)) {
	t, err := newTemplate[In](def.URITemplate)
	must(KindTemplate.invalid(def.URITemplate, err))
	t.read = func(c *call, variables mcp.Object) (mcp.Result, error) {
		var in In
		if err := t.decode(variables, &in); err != nil {
			missing := mcp.ResourceNotFound(c.req.Name)
			missing.Message += ": " + err.Error()
			return mcp.Result{}, missing
		}
		out, err := fn(c, in)
		if err != nil {
			return mcp.Result{}, err
		}
		return resourceResult(c, def.MIMEType, out)
	}
	def.Name = cmp.Or(def.Name, def.URITemplate)
	must(KindTemplate.invalid(def.URITemplate, s.templates.put(s, def.URITemplate, &def, t, refuse)))
}

func newTemplate[In any](text string) (t *template, err error) {
	t = &template{literals: len(expression.ReplaceAllString(text, ""))}
	text = unescaped.ReplaceAllStringFunc(text, url.PathEscape)
	t.prefix, _, _ = strings.Cut(text, "{")
	if t.pattern, err = uritemplate.New(text); err != nil {
		return nil, err
	}
	if t.textFields, err = textFieldsOf[In](); err != nil {
		return nil, err
	}
	for _, name := range t.pattern.Varnames() {
		if _, ok := t.field(name); !ok {
			return nil, fmt.Errorf("the variable %q has no field", name)
		}
	}
	for _, field := range t.fields {
		if field.Required && !slices.Contains(t.pattern.Varnames(), field.Name) {
			return nil, fmt.Errorf("the field %q has no variable", field.Name)
		}
	}
	return t, nil
}

// match returns the variables of a URI that fits t.
func (t *template) match(uri string) (mcp.Object, bool) {
	if !strings.HasPrefix(uri, t.prefix) {
		return nil, false
	}
	values := t.pattern.Match(uri)
	var variables mcp.Object
	for _, field := range t.fields {
		parts := values.Get(field.Name).V
		if len(parts) == 0 {
			continue
		}
		if fileuri.Is(uri) && slices.ContainsFunc(parts, fileuri.Climbs) {
			return nil, false
		}
		value := mcp.Quote(strings.Join(parts, ","))
		if field.list {
			value = field.values(parts)
		}
		variables = append(variables, mcp.Member{Name: field.Name, Value: value})
	}
	return variables, values != nil
}

// matchers keeps the templates in the order in which they are tried.
type matchers struct {
	mu      sync.Mutex
	of      *listing[*template]
	ordered []*entry[*template]
}

func (m *matchers) order(l *listing[*template]) []*entry[*template] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.of != l {
		m.of, m.ordered = l, slices.Clone(l.entries)
		slices.SortStableFunc(m.ordered, func(a, b *entry[*template]) int { return b.value.literals - a.value.literals })
	}
	return m.ordered
}

// matchTemplate stops at the best match even if it is hidden from the caller,
// so that a wider template is no way round Allow.
func (s *Server) matchTemplate(ctx context.Context, uri string) reader {
	if len(uri) > maxURISize {
		return nil
	}
	decoded, err := url.PathUnescape(uri) // so that Allow sees one spelling
	if err != nil || fileuri.Is(uri) && fileuri.Climbs(decoded) {
		return nil
	}
	uri = unescaped.ReplaceAllStringFunc(uri, url.PathEscape)
	for _, e := range s.matchers.order(s.templates.listing()) {
		if variables, ok := e.value.match(uri); ok {
			if !s.allows(ctx, KindTemplate, e.name) || !s.allows(ctx, KindResource, decoded) {
				return nil
			}
			return func(c *call) (mcp.Result, error) { return e.value.read(c, variables) }
		}
	}
	return nil
}
