package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/mcp"
)

func (a *app) taskCommand() *cobra.Command {
	v := &visit{app: a}
	var id string
	var status, cancel bool
	cmd := v.interactive(&cobra.Command{
		Use:   "task ID TARGET",
		Short: "Pick up a task",
		Long: `Follow a task to its end, answering its questions, and print its result.
Ctrl-C leaves it running.`,
		Example: `  id=$(mayfly call --detach build http://127.0.0.1:7728/mcp)
  mayfly task "$id" http://127.0.0.1:7728/mcp`,
	})
	cmd.Flags().BoolVar(&status, "status", false, "only print where the task stands")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "ask the server to stop the task")
	cmd.Flags().StringVar(&id, "id", "", "the task's `ID`, for one that begins with a dash")
	cmd.MarkFlagsMutuallyExclusive("status", "cancel")
	return v.everyday(cmd, func(args []string) error {
		if id != "" {
			return needs("", 0)(args)
		}
		if len(args) > 0 {
			id = args[0]
		}
		return needs("ID", 1)(args)
	}, func(ctx context.Context, _ []string) (err error) {
		switch {
		case status:
			err = v.showTask(ctx, id)
		case cancel:
			if err = v.CancelTask(ctx, id); err == nil {
				v.stderr.linef("The server has been asked to stop the task.")
			}
		default:
			var res mcp.Result
			if res, err = v.Follow(ctx, id); err == nil {
				err = v.showToolResult(res)
			}
		}
		switch {
		case errors.Is(err, errToolFailed):
			return advise(err, "Call the tool again to start a new task.")
		case mcp.CodeOf(err) == mcp.CodeInvalidParams:
			return advise(err, "Check the id. A task expires, and only the caller who started it can see it.")
		}
		return err
	})
}

func (v *visit) showTask(ctx context.Context, id string) error {
	res, err := v.Do(ctx, mcp.Request{Method: mcp.MethodGetTask, Name: id})
	if err != nil {
		return err
	}
	var task mcp.Task
	if err := v.decode(res, &task); err != nil || v.json {
		return err
	}
	v.stdout.linef("%s (started %s)", taskLine(task), task.CreatedAt.Local().Format(time.DateTime))
	return nil
}

func taskLine(task mcp.Task) string {
	if task.StatusMessage == "" {
		return oneLine(string(task.Status))
	}
	return oneLine(string(task.Status) + ": " + task.StatusMessage)
}

func (v *visit) showDetached(created mcp.Result) {
	id := created.Members.Text("taskId")
	if v.meter.stop(); v.json {
		v.stdout.json(created.AppendJSON(nil))
	} else {
		v.stdout.text(id)
	}
	v.stderr.linef("The call is now a task. Pick it up with `%s`.", v.pickUp(id))
	if v.target.command != nil {
		v.stderr.linef("The command is stopped now, so the task goes on only if the server can resume it.")
	}
}

// pickUp returns the command line that follows a task.
func (v *visit) pickUp(id string) string {
	if strings.HasPrefix(id, "-") {
		id = "--id=" + id
	}
	return fmt.Sprintf("mayfly task %s %s", shellWord(id), &v.target)
}
