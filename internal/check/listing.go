package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// rereadings is how often lists are read again. A Go map of two keeps its order for a while by chance.
const rereadings = 6

// A listing is one reading of one list.
type listing struct {
	paging.Listing
	err   error
	order []string          // the items' names
	items map[string]string // their canonical JSON, by name
}

// capabilityOf returns the capability that declares a list.
func capabilityOf(method string) string {
	name, _, _ := strings.Cut(method, "/")
	return name
}

// readLists reads the lists that the server declares, by method.
func (s *server) readLists(ctx context.Context, h mcp.Handler) map[string]listing {
	lists, declared := map[string]listing{}, s.capabilities()
	for _, list := range mcp.Lists() {
		if s.lists != nil && s.lists[list.Method].items == nil { // the first reading failed
			continue
		}
		if declared.Get(capabilityOf(list.Method)) == nil && (declared != nil || list.Method != mcp.MethodListTools) {
			continue
		}
		var l listing
		if l.Listing, l.err = paging.All(ctx, h, list, mcp.RequestMeta{}); l.err == nil {
			l.items = map[string]string{}
		}
		for _, item := range l.Items() {
			name := object(item).Text(list.Key)
			l.order, l.items[name] = append(l.order, name), canonical(item)
		}
		lists[list.Method] = l
	}
	return lists
}

// reread returns further readings from the first connection, one straight after another.
func (s *server) reread(ctx context.Context) []map[string]listing {
	for len(s.rereads) < rereadings {
		s.rereads = append(s.rereads, s.readLists(ctx, s.handler()))
	}
	return s.rereads
}

func (s *server) tools() []mcp.Raw { return s.lists[mcp.MethodListTools].Items() }

// canonical spells equal JSON alike.
func canonical(value mcp.Raw) string {
	data, _ := jsontext.AppendFormat(nil, value, scan.Lenient, jsontext.ReorderRawObjects(true)) // a missing value is ""
	return string(data)
}

// compare calls each with the two readings of every list that both sets hold.
func compare(a, b map[string]listing, each func(method string, a, b listing)) {
	for _, list := range mcp.Lists() {
		if a, b := a[list.Method], b[list.Method]; a.items != nil && b.items != nil {
			each(list.Method, a, b)
		}
	}
}

// difference says what b has against a, or returns "" if they hold the same.
func difference(a, b listing) string {
	var lost, gained, changed []string
	for _, name := range slices.Sorted(maps.Keys(a.items)) {
		if item, kept := b.items[name]; !kept {
			lost = append(lost, name)
		} else if item != a.items[name] {
			changed = append(changed, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.items)) {
		if _, had := a.items[name]; !had {
			gained = append(gained, name)
		}
	}
	var parts []string
	for i, names := range [][]string{lost, gained, changed} {
		if len(names) > 0 {
			parts = append(parts, [...]string{"lacks ", "adds ", "differs in "}[i]+some(names))
		}
	}
	return strings.Join(parts, ", and ")
}

// reordering says where two readings of the same items part, or returns "".
func reordering(a, b listing) string {
	if len(a.order) == len(b.order) && maps.Equal(a.items, b.items) {
		for i := range a.order {
			if a.order[i] != b.order[i] {
				return fmt.Sprintf("has %.80q in place %d, in place of %.80q", b.order[i], i+1, a.order[i])
			}
		}
	}
	return ""
}

// some quotes the first few names.
func some(names []string) string {
	const few = 4
	var quoted []string
	for _, name := range names[:min(len(names), few)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(names) > few {
		quoted = append(quoted, fmt.Sprintf("%d more", len(names)-few))
	}
	return strings.Join(quoted, ", ")
}

// failure completes the sentence "the request got ...".
func failure(err error) string {
	if e := mcp.AsError(err); e.Peer {
		return fmt.Sprintf("error %d %.120q", e.Code, e.Message)
	}
	return fmt.Sprintf("%.200v", err)
}
