package gateway

import (
	"bytes"
	"context"
	"hash/maphash"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// An index is one state of an upstream's list, parsed. It never changes.
type index struct {
	source mcp.Raw // the array that it was made from
	items  []item
	byName map[string]*item
	// byAlias holds the items whose joined names are not their own, by the part after the separator.
	byAlias map[string]*item
	schemes map[string]bool
}

// An item is one tool, prompt, resource or template.
type item struct {
	name    string // or URI, or URI template
	own     mcp.Raw
	joined  mcp.Raw // under its joined name; nil if another item has that name
	params  headers.Params
	pattern func() *regexp.Regexp // of a template; it may return nil
}

func (x *index) find(name string) *item {
	if x == nil {
		return nil
	}
	return x.byName[name]
}

func newIndex(list mcp.List, source mcp.Raw, prefix string, nameLength int) *index {
	source = bytes.Clone(source)
	elements, _ := scan.Elements(source) // an instance made the array
	x := &index{source: source, items: make([]item, 0, len(elements)), byName: map[string]*item{}, byAlias: map[string]*item{}, schemes: map[string]bool{}}
	for _, raw := range elements {
		members, _ := mcp.ParseObject(raw)
		name, named := scan.Name(members.Get(list.Key))
		if _, ambiguous := members.Lookalike(list.Key); !named || ambiguous || x.byName[name] != nil {
			continue
		}
		x.items = append(x.items, item{name: name, own: raw, joined: raw})
		it := &x.items[len(x.items)-1]
		x.byName[name] = it
		switch list.Method {
		case mcp.MethodListResourceTemplates:
			it.pattern = sync.OnceValue(func() *regexp.Regexp { return templatePattern(name) })
			fallthrough
		case mcp.MethodListResources:
			x.schemes[schemeOf(name)] = true
		case mcp.MethodListTools:
			it.params, _ = headers.ParseParams(members.Get("inputSchema")) // a client will leave an invalid one out
			fallthrough
		default:
			joined := joinedName(prefix, name, nameLength)
			it.joined = members.With(list.Key, mcp.Quote(joined)).Raw()
			if alias := joined[len(prefix)+len(separator):]; alias != name {
				x.byAlias[alias] = it
			}
		}
	}
	for alias, it := range x.byAlias {
		if x.byName[alias] != nil {
			it.joined = nil
			delete(x.byAlias, alias)
		}
	}
	return x
}

func templatePattern(text string) *regexp.Regexp {
	template, err := uritemplate.New(text)
	if err != nil {
		return nil
	}
	return template.Regexp()
}

func schemeOf(uri string) string {
	scheme, _, _ := strings.Cut(uri, ":")
	return strings.ToLower(scheme)
}

// indexes keeps parsed lists by their content, so that a list is parsed and
// renamed when it changes, not when it is asked for.
type indexes struct {
	seed  maphash.Seed
	cache *otter.Cache[indexKey, *index]
}

type indexKey struct {
	method, prefix string
	nameLength     int
	hash           uint64
}

const maxIndexBytes = 128 << 20

func newIndexes() indexes {
	return indexes{maphash.MakeSeed(), otter.Must(&otter.Options[indexKey, *index]{
		MaximumWeight: maxIndexBytes,
		Weigher:       func(_ indexKey, x *index) uint32 { return uint32(2*len(x.source) + 200*len(x.items) + 512) },
		Executor:      func(maintain func()) { maintain() },
	})}
}

func (s *server) indexOf(list mcp.List, source mcp.Raw) *index {
	all := &s.g.indexes
	key := indexKey{list.Method, s.prefix, s.nameLength, maphash.Bytes(all.seed, source)}
	x, found := all.cache.GetIfPresent(key)
	if !found || !bytes.Equal(x.source, source) {
		x = newIndex(list, source, s.prefix, s.nameLength)
		all.cache.Set(key, x)
	}
	return x
}

// fetch returns the list that the caller would be given, unfiltered, and the result that it came in.
func (s *server) fetch(ctx context.Context, list mcp.List, meta mcp.RequestMeta) (*index, mcp.Result, error) {
	meta.ProgressToken, meta.LogLevel = "", ""
	res, _, err := s.backend.send(ctx, &mcp.Request{Method: list.Method, Meta: meta}, "")
	if err != nil {
		return nil, res, err
	}
	return s.indexOf(list, res.Members.Get(list.Member)), res, nil
}

// A sighting is the last that was seen of a list that all callers share.
type sighting struct {
	index   *index // nil if it has never been read
	expires time.Time
	by      *server // whose names the index has
}

// sightingLife is how long routing trusts a list that nobody said has changed.
const sightingLife = time.Minute

// known returns what routing goes by: the list that every caller starts from,
// as last seen. It asks the upstream only when that is outdated, and returns
// nil if it has never answered.
func (s *server) known(ctx context.Context, list mcp.List) *index {
	slot := s.backend.sighting(list)
	last := slot.Load()
	if s.backend.PerCaller {
		return nil
	}
	if last != nil && last.by == s && time.Now().Before(last.expires) {
		return last.index
	}
	listing, cancel := context.WithTimeout(ctx, s.g.opts.ListTimeout)
	defer cancel()
	next := &sighting{expires: time.Now().Add(sightingLife), by: s}
	res, err := s.backend.sendCommon(listing, &mcp.Request{Method: list.Method, Meta: ownMeta()})
	switch {
	case err == nil:
		next.index = s.indexOf(list, res.Members.Get(list.Member))
	case mcp.CodeOf(err) == mcp.CodeMethodNotFound:
		next.index = &index{}
	default:
		if next.expires = time.Now().Add(s.g.opts.ListTimeout); last != nil {
			next.index = last.index
		}
	}
	if ctx.Err() == nil {
		slot.CompareAndSwap(last, next) // unless it has changed again meanwhile
	}
	return next.index
}

func listOfKind(k kind) mcp.List {
	if k == kindPrompt {
		return listPrompts
	}
	return listTools
}

var listTools, listPrompts, listResources, listTemplates = mcp.Lists()[0], mcp.Lists()[1], mcp.Lists()[2], mcp.Lists()[3]
