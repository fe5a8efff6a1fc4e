package check

import (
	"context"
	"slices"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/mcp"
)

func replicaRules() []rule {
	return []rule{{
		id: "replica-offer", severity: Error, only: onSet,
		problem: "The replicas do not offer the same things.",
		fix:     "Run the same build with the same configuration on all of them.",
		find: eachOther(func(_ context.Context, s, other *server, found evidence) {
			a, b := s.summary(), other.summary()
			if slices.Sort(a.Versions); !slices.Equal(a.Versions, slices.Sorted(slices.Values(b.Versions))) {
				found("%s speaks %.40q, and %s %.40q", a.Target, a.Versions, b.Target, b.Versions)
			}
			if a.Name != b.Name {
				found("%s is called %.80q, and %s %.80q", a.Target, a.Name, b.Target, b.Name)
			}
			for _, member := range []string{"capabilities", "instructions"} {
				if mine, theirs := s.about().Get(member), other.about().Get(member); canonical(mine) != canonical(theirs) {
					found("the %s of %s are %s, and those of %s %s", member, a.Target, shown(mine), b.Target, shown(theirs))
				}
			}
			compare(s.lists, other.lists, func(method string, mine, theirs listing) {
				if how := difference(mine, theirs); how != "" {
					found("against %s, the %s of %s %s", a.Target, method, b.Target, how)
				}
			})
		}),
	}, {
		id: "replica-order", severity: Warning, only: onSet,
		problem: "The replicas order a list differently, so pages from two of them skip or repeat items.",
		fix:     "Sort it.",
		find: eachOther(func(_ context.Context, s, other *server, found evidence) {
			compare(s.lists, other.lists, func(method string, mine, theirs listing) {
				if how := reordering(mine, theirs); how != "" {
					found("against %s, the %s of %s %s", s.label(), method, other.label(), how)
				}
			})
		}),
	}, {
		id: "replica-cursor", severity: Error, only: onSet | onModern,
		problem: "One replica's cursor is no good on another.",
		fix:     "Put the position in the cursor itself, and give all replicas the key that protects it (MAYFLY_KEYS).",
		find: eachOther(func(ctx context.Context, s, other *server, found evidence) {
			compare(s.lists, other.lists, func(method string, mine, theirs listing) {
				cursor := mine.First.Members.Get("nextCursor")
				if cursor.Kind() != '"' || !other.modern {
					return
				}
				p := request(method, mcp.Member{Name: "cursor", Value: cursor})
				list, _ := mcp.ListOf(method)
				x := other.send(ctx, p)
				page, ok := x.result()
				if !ok {
					found("%s at %s, with a cursor from %s, got %s", method, other.label(), s.label(), x)
				} else if own, _ := s.send(ctx, p).result(); difference(mine, theirs)+reordering(mine, theirs) == "" && canonical(page.Get(list.Member)) != canonical(own.Get(list.Member)) {
					found("%s at %s, with a cursor from %s, got another page", method, other.label(), s.label())
				}
			})
		}),
	}, {
		id: "replica-affinity", severity: Error, only: onSet | onAnyEra,
		problem: "A legacy client must stay on the replica that it greeted.",
		fix:     "Issue no id, or one that every replica can read. Behind `mayfly serve`, give all replicas the same MAYFLY_KEYS.",
		find: eachOther(func(ctx context.Context, s, other *server, found evidence) {
			greeted := s.send(ctx, greeting())
			defer s.hangUp(ctx, greeted)
			result, _ := greeted.result()
			if id := greeted.header.Get(legacy.Headers); id != "" {
				p := greeting().withHeader(legacy.Headers, id).withHeader(headers.Version, result.Text("protocolVersion"))
				p.Method, p.Members = "notifications/initialized", nil
				s.send(ctx, p)
				p.Method = s.harmless().Method
				if x := other.send(ctx, p); !x.succeeded() && s.send(ctx, p).succeeded() {
					found("%s at %s, after initialize at %s, got %s", p.Method, other.label(), s.label(), x)
				}
			}
		}),
	}, {
		id: "replica-version", severity: Note, only: onSet,
		problem: "The replicas run different releases.",
		fix:     "Finish the roll-out.",
		find: eachOther(func(_ context.Context, s, other *server, found evidence) {
			if a, b := s.summary(), other.summary(); a.Version != b.Version {
				found("%s is %.40q, and %s %.40q", a.Target, a.Version, b.Target, b.Version)
			}
		}),
	}}
}

// eachOther compares the first replica with each of the others.
func eachOther(find func(ctx context.Context, s, other *server, found evidence)) func(context.Context, *server, evidence) {
	return func(ctx context.Context, s *server, found evidence) {
		for _, other := range s.others {
			find(ctx, s, other, found)
		}
	}
}
