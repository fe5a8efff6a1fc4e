package server

import (
	"context"

	"github.com/mayfly/mayfly/mcp"
)

// Progress tells a client that asked for it how far a function has got. Total
// is 0 when unknown. A report whose done is no more than the last one's is dropped.
func Progress(ctx context.Context, done, total float64, message string) {
	c := callOf(ctx)
	if c == nil || c.req.Meta.ProgressToken == "" {
		return
	}
	n, err := mcp.NewNotification(mcp.NotifyProgress, mcp.Progress{Progress: done, Total: total, Message: message})
	c.sending.Lock()
	defer c.sending.Unlock()
	if err != nil || c.silent || (c.reported && done <= c.progress) {
		return
	}
	c.progress, c.reported = done, true
	_ = c.req.Notify(n) // a client that has gone ends the context too
}
