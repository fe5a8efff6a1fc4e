package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

func (a *app) listenCommand() *cobra.Command {
	v := &visit{app: a}
	var count uint
	cmd := &cobra.Command{
		Use:   "listen [URI...] TARGET",
		Short: "Print change notifications",
		Long: `Print a line whenever a list, or one of the given resources, changes. It
reconnects by itself, and runs until Ctrl-C, --count or --timeout.`,
		Example: "  mayfly listen file:///notes.md http://127.0.0.1:7728/mcp",
	}
	cmd.Flags().UintVarP(&count, "count", "n", 0, "stop after `N` notifications")
	return v.everyday(cmd, needs("", -1), func(ctx context.Context, uris []string) error { return v.listen(ctx, uris, count) })
}

func (v *visit) listen(ctx context.Context, uris []string, count uint) error {
	var heard uint
	opened := false
	for n, err := range v.Listen(ctx, mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true, Resources: uris}) {
		switch {
		case err != nil:
			return err
		case n.Method == mcp.NotifyAcknowledged && opened:
			v.stderr.linef("Reconnected. Anything may have changed meanwhile.")
			continue
		case n.Method == mcp.NotifyAcknowledged:
			v.showAgreed(n, uris)
			opened = true
			continue
		case v.json:
			v.stdout.json(wire.AppendNotification(nil, n))
		default:
			v.stdout.linef("%s %s", v.stdout.paint(dim, time.Now().Format(time.TimeOnly)), oneLine(change(n)))
		}
		if heard++; heard == count {
			return nil
		}
	}
	if !opened || count > 0 {
		return ctx.Err()
	}
	return nil
}

func (v *visit) showAgreed(ack mcp.Notification, uris []string) {
	var params mcp.ListenParams
	_ = ack.Decode(&params) // the client has read it before
	agreed := params.Notifications
	var subjects []string
	for i, on := range []bool{agreed.ToolsChanged, agreed.PromptsChanged, agreed.ResourcesChanged} {
		if on {
			subjects = append(subjects, mcp.Lists()[i].Member)
		}
	}
	v.stderr.linef("Listening for changes to %s.", oneLine(strings.Join(append(subjects, agreed.Resources...), ", ")))
	if len(agreed.Resources) < len(uris) {
		v.stderr.linef("The server will not announce changes to the other resources.")
	}
}

func change(n mcp.Notification) string {
	for _, list := range mcp.Lists() {
		if list.Changed == n.Method {
			return list.Member + " changed"
		}
	}
	if n.Method == mcp.NotifyResourceUpdated {
		return "updated " + n.Params.Text("uri")
	}
	return n.Method + " " + string(n.Params.Raw())
}
