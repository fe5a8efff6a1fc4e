package check

import (
	"context"

	"github.com/mayfly/mayfly/internal/schema"
)

func callRules() []rule {
	noted := func(seen func(*called) []string) func(context.Context, *server, evidence) {
		return func(_ context.Context, s *server, found evidence) {
			for _, text := range seen(s.call) {
				found("%s", text)
			}
		}
	}
	return []rule{{
		id: "rounds", severity: Error, only: onCall,
		problem: "The call could not be followed to its end.",
		fix:     "Check the arguments and answers that you gave; if they are right, see the server's log.",
		find:    noted(func(c *called) []string { return c.broken }),
	}, {
		id: "replica-rounds", severity: Error, only: onCall | onSet,
		problem: "A call can be continued only on the replica that asked.",
		fix:     "Carry the call's state in requestState, and give all replicas the key that protects it (MAYFLY_KEYS).",
		find:    noted(func(c *called) []string { return c.stranded }),
	}, {
		id: "replica-task", severity: Error, only: onCall | onSet,
		problem: "A task is known only to the replica that created it.",
		fix:     "Keep tasks in a store that all replicas share, and write one before returning its id.",
		find:    noted(func(c *called) []string { return c.lostTask }),
	}, {
		id: "tool-result", severity: Error, only: onCall,
		problem: "The tool's result is not what its definition promises.",
		fix:     "Return a content array and, with an output schema, structuredContent that fits it.",
		find: func(_ context.Context, s *server, found evidence) {
			if s.call.result == nil {
				return
			}
			result := s.call.result.Members
			if content := result.Get("content"); content.Kind() != '[' {
				found("content is %s", shown(content))
			}
			promised, err := schema.Compile(s.call.tool.Get("outputSchema"))
			if err != nil || string(result.Get("isError")) == "true" {
				return
			}
			if structured := result.Get("structuredContent"); structured == nil {
				found("structuredContent is missing")
			} else if err := promised.Validate(structured); err != nil {
				found("in structuredContent, %.300v", err)
			}
		},
	}}
}
