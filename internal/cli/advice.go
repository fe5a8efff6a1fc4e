package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// explain gives a failure of the work its advice.
func (v *visit) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	task, _ := errors.AsType[*client.TaskError](err)
	switch {
	case errors.As(err, new(usageError)):
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = advise(fmt.Errorf("gave up after %v", v.timeout), "Allow more time with --timeout.")
	case ctx.Err() != nil:
		err = advise(errInterrupted, "The server was told to stop; what it had already done stays done.")
		if task != nil && task.Resumable {
			err = errInterrupted
		}
	default:
		err = v.target.explain(err)
	}
	if task == nil || !task.Resumable {
		return err
	}
	resume := fmt.Sprintf("The task may still be running. Pick it up with `%s`.", v.pickUp(task.ID))
	if e, ok := errors.AsType[advised](err); ok {
		resume = e.advice + "\n" + resume
	}
	return advised{err, resume}
}

// explain gives a failed request to t its advice, unless it has some.
func (t *target) explain(err error) error {
	if errors.As(err, new(advised)) {
		return err
	}
	if reply, ok := errors.AsType[*mcp.Error](err); ok && reply.Peer {
		return advised{fmt.Errorf("%w (error %d)", err, reply.Code), t.adviceOnReply(reply)}
	}
	return advised{err, t.adviceOnFailure(err)}
}

func (t *target) adviceOnReply(reply *mcp.Error) string {
	switch reply.Code {
	case mcp.CodeMethodNotFound, mcp.CodeInvalidParams:
		return fmt.Sprintf("Run `mayfly ls %s` to see what the server offers.", t)
	case mcp.CodeMissingCapability:
		return "The command line answers forms and URL questions and follows tasks; sampling and roots need another client."
	case mcp.CodeForbidden:
		return "Ask the server's operator for access, or use other credentials."
	case mcp.CodeOverloaded, mcp.CodeUnavailable:
		return "The request did not run. Try again later."
	case mcp.CodeOutcomeUnknown:
		return adviceMayHaveRun
	}
	return "The server's log should say more; --verbose shows what was sent."
}

const adviceMayHaveRun = "The request may have run: check its effect before you repeat it."

func (t *target) adviceOnFailure(err error) string {
	if errors.As(err, new(*oauth.LoginRequiredError)) {
		return "Or send a token with --header 'Authorization: Bearer TOKEN'."
	}
	if status, _ := transport.HTTPStatus(err); t.url != "" && t.adviceOnStatus(status) != "" {
		return t.adviceOnStatus(status)
	}
	code := mcp.CodeOf(err)
	switch {
	case errors.Is(err, client.ErrInvalidResult), errors.Is(err, client.ErrTooManyRounds):
		return fmt.Sprintf("The fault is the server's. --verbose shows what it sent, and `mayfly check %s` looks for more.", t)
	case errors.Is(err, client.ErrTaskCancelled):
		return "Call the tool again to start a new task."
	case errors.Is(err, client.ErrNothingToHear):
		return fmt.Sprintf("Run `mayfly ls %s` whenever you need the current state.", t)
	case code == mcp.CodeMissingCapability:
		return t.adviceOnReply(mcp.AsError(err))
	case errors.As(err, new(*net.DNSError)):
		return "Check the host name in the URL."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "If the certificate comes from a private authority, add that to the system's trusted ones (on Linux, SSL_CERT_FILE will do)."
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return "That port does not speak TLS: try http:// instead."
	case t.command != nil && !runnable(t.command[0]):
		return fmt.Sprintf("Check that %q is installed and can be run, or give its full path.", t.command[0])
	case t.command != nil && code == mcp.CodeUnavailable:
		return "Check that the command starts an MCP server on stdio. It gets only a few basic variables: pass others with --env NAME."
	case code == mcp.CodeOutcomeUnknown:
		return adviceMayHaveRun
	case code == mcp.CodeUnavailable && t.url != "":
		return "Check that the server is running, and that the URL has its host and port."
	}
	return "Run it again with --verbose to see the messages."
}

func runnable(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

func (t *target) adviceOnStatus(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return fmt.Sprintf("Run `mayfly login %s`, or send a valid token with --header.", t)
	case http.StatusForbidden:
		return fmt.Sprintf("Unless it names another cause, the credentials are not enough: run `mayfly login %s`, or ask the server's operator for access.", t)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return "The request did not run. Try again later."
	case http.StatusOK, http.StatusNotFound, http.StatusMethodNotAllowed:
		if u, _ := url.Parse(t.url); u.Path != "/mcp" {
			return fmt.Sprintf("Check the URL's path. Most servers answer at %s/mcp, and older ones at /sse.", wire.Origin(u))
		}
		return "Check the URL's path in the server's documentation. Older servers answer at /sse."
	}
	return ""
}
