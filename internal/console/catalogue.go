package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	pageSize    = 100
	maxItems    = 100_000 // of one list
	maxPages    = 10_000
	listTimeout = 30 * time.Second
)

// A catalogue is what the Handler listed when the page last asked for a
// refresh. It is searched and paged here, so its size never reaches the browser.
type catalogue struct{ atomic.Pointer[listing] }

type listing struct {
	items    map[string][]item // by mcp.List.Member
	unmasked map[string]string // the true names of items whose names were masked
	problems []string
}

type item struct {
	masked      mcp.Raw
	name, words string // in lower case
}

type cataloguePage struct {
	Counts   map[string]int `json:"counts"` // of matches, in each list
	Items    []mcp.Raw      `json:"items"`
	Problems []string       `json:"problems"`
}

// serveCatalogue takes list (such as "tools"), q (words that must all occur), offset and refresh.
func (c *Console) serveCatalogue(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	l := c.catalogue.Load()
	if l == nil || query.Has("refresh") {
		if l = c.list(r.Context()); r.Context().Err() == nil {
			c.catalogue.Store(l)
		}
	}
	offset, _ := strconv.Atoi(query.Get("offset")) // 0 if absent
	page := cataloguePage{Counts: map[string]int{}, Problems: l.problems}
	for member, items := range l.items {
		found := search(items, strings.Fields(strings.ToLower(query.Get("q"))))
		page.Counts[member] = len(found)
		if member == query.Get("list") {
			found = found[min(max(offset, 0), len(found)):]
			page.Items = found[:min(len(found), pageSize)]
		}
	}
	writeJSON(w, page)
}

// search returns the items that have all the words, those with them in the name first.
func search(items []item, words []string) []mcp.Raw {
	hasAll := func(text string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	var named, described []mcp.Raw
	for _, it := range items {
		if hasAll(it.name) {
			named = append(named, it.masked)
		} else if hasAll(it.words) {
			described = append(described, it.masked)
		}
	}
	return append(named, described...)
}

// list reads every list that the Handler offers. What fails is reported beside what did not.
func (c *Console) list(ctx context.Context) *listing {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	l := &listing{items: map[string][]item{}, unmasked: map[string]string{}}
	var server mcp.DiscoverResult
	res, err := c.opts.Handler.ServeMCP(ctx, newRequest(mcp.MethodDiscover))
	if err == nil {
		err = res.Decode(&server)
	}
	if err != nil {
		l.problems = append(l.problems, c.show(mcp.MethodDiscover+": "+err.Error()))
	}
	offers := server.Capabilities
	offered := map[string]bool{
		mcp.NotifyToolsChanged: offers.Tools != nil, mcp.NotifyPromptsChanged: offers.Prompts != nil, mcp.NotifyResourcesChanged: offers.Resources != nil,
	}
	for _, list := range mcp.Lists() {
		if !offered[list.Changed] {
			continue
		}
		if err := c.readList(ctx, list, l); err != nil && mcp.CodeOf(err) != mcp.CodeMethodNotFound {
			l.problems = append(l.problems, c.show(list.Method+": "+err.Error()))
		}
	}
	return l
}

func (c *Console) readList(ctx context.Context, list mcp.List, into *listing) error {
	var cursor mcp.Raw
	for seen := map[string]bool{}; !seen[string(cursor)] && len(seen) < maxPages && len(into.items[list.Member]) < maxItems; {
		seen[string(cursor)] = true
		req := newRequest(list.Method)
		req.Params = req.Params.With("cursor", cursor)
		res, err := c.opts.Handler.ServeMCP(ctx, req)
		if err != nil {
			return err
		}
		elements, err := scan.Elements(res.Members.Get(list.Member))
		if err != nil {
			return fmt.Errorf("%s: %w", list.Member, err)
		}
		for _, raw := range elements {
			into.add(list, raw, c.opts.Masker.MaskJSON(redact.Credentials, raw))
		}
		if cursor = res.Members.Get("nextCursor"); cursor.Kind() != '"' {
			return nil
		}
	}
	return fmt.Errorf("the list does not end; showing the first %d", len(into.items[list.Member]))
}

func (l *listing) add(list mcp.List, raw, masked mcp.Raw) {
	o, _ := mcp.ParseObject(masked) // what is no object has no name
	name := o.Text(list.Key)
	if name == "" {
		return
	}
	if strings.Contains(name, redact.Hidden) {
		original, _ := mcp.ParseObject(raw)
		l.unmasked[name] = original.Text(list.Key)
	}
	words := strings.Join([]string{name, o.Text("name"), o.Text("title"), o.Text("description")}, " ")
	l.items[list.Member] = append(l.items[list.Member], item{masked, strings.ToLower(name), strings.ToLower(words)})
}

// trueName undoes the masking of a name that the page was shown.
func (c *catalogue) trueName(shown string) string {
	if l := c.Load(); l != nil && l.unmasked[shown] != "" {
		return l.unmasked[shown]
	}
	return shown
}
