package legacy

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// An unanswering client reads questions and leaves them.
type unanswering chan struct{}

func (asked unanswering) Post(m wire.Message) error {
	if m.IsRequest() {
		asked <- struct{}{}
	}
	return nil
}

func TestUnansweredQuestionsAreBoundedForEachCaller(t *testing.T) {
	sessions, _ := newSessions(nil)
	f, asked, failed := &Front{sessions: sessions}, make(unanswering), make(chan error, maxQuestions+3)
	var calls sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ask := func(caller string) (refusal error) {
		calls.Go(func() {
			_, err := f.askClient(mcp.WithCaller(ctx, mcp.Caller{Subject: caller}), &session{ID: caller}, wire.Message{Method: mcp.MethodElicit}, asked)
			failed <- err
		})
		select {
		case <-asked:
		case refusal = <-failed:
		}
		return refusal
	}
	for range maxQuestions {
		if err := ask("a"); err != nil {
			t.Fatal(err)
		}
	}
	if err := ask("a"); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("past the limit: %v", err)
	}
	if err := ask("b"); err != nil {
		t.Errorf("another caller: %v", err)
	}
	cancel()
	if calls.Wait(); len(sessions.asked)+len(sessions.questions) > 0 {
		t.Errorf("%d callers and %d questions are left", len(sessions.asked), len(sessions.questions))
	}
}
