package client_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
)

const (
	created   = `{"resultType":"task","taskId":"7","status":"working","pollIntervalMs":5000}`
	working   = `{"taskId":"7","status":"working","pollIntervalMs":5000}`
	waiting   = `{"taskId":"7","status":"input_required","pollIntervalMs":5000,"inputRequests":{"who":` + form + `}}`
	completed = `{"taskId":"7","status":"completed","result":` + done + `}`
)

func TestACallFollowsItsTaskThroughQuestionsAndAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(mcp.MethodCallTool, created).
			and(mcp.MethodGetTask, working, waiting, waiting, errDown, errDown, completed).
			and(mcp.MethodUpdateTask, errDown, `{}`)
		var statuses []mcp.TaskStatus
		c := client.New(s, &client.Options{
			Form: accept(`{"name":"Ann"}`),
			Task: func(_ context.Context, task mcp.Task) { statuses = append(statuses, task.Status) },
		})
		start := time.Now()
		text, err := client.Call[string](t.Context(), c, "t", nil)
		expect(t, "error", err, nil)
		expect(t, "text", text, "done")
		expect(t, "time", time.Since(start).Truncate(time.Second), 20*time.Second)
		expect(t, "statuses", statuses, []mcp.TaskStatus{mcp.TaskWorking, mcp.TaskInputRequired, mcp.TaskCompleted})
		updates := s.requests(mcp.MethodUpdateTask)
		expect(t, "updates", len(updates), 2)
		expect(t, "update", updates[1].Name+string(updates[1].Params.Raw()),
			`7{"inputResponses":{"who":{"action":"accept","content":{"name":"Ann","age":30}}}}`)
	})
}

func TestAnAnnouncedEndIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(mcp.MethodCallTool, created).and(mcp.MethodGetTask, working).
			and(mcp.MethodListen, stream(`{"taskIds":["7"]}`, nil, notification(mcp.NotifyTask, completed)))
		start := time.Now()
		_, err := client.New(s, nil).CallTool(t.Context(), "t", nil)
		expect(t, "error", err, nil)
		expect(t, "time", time.Since(start), time.Second)
	})
}

func TestATaskThatGivesNoResultSaysWhyAndWhetherItGoesOn(t *testing.T) {
	for fault, c := range map[string]struct {
		state     any
		resumable bool
	}{
		"disk full":          {`{"status":"failed","error":{"code":-32603,"message":"disk full"}}`, false},
		"cancelled":          {`{"status":"cancelled"}`, false},
		"has no result":      {`{"status":"completed"}`, false},
		"no such task":       {mcp.Errorf(mcp.CodeInvalidParams, "no such task"), false},
		"unknown status":     {`{"status":"dozing"}`, true},
		"elicitation":        {waiting, true},
		"connection refused": {errDown, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := client.New(play(mcp.MethodCallTool, created).and(mcp.MethodGetTask, c.state), nil).CallTool(t.Context(), "t", nil)
			expectError(t, err, nil, fault)
			if failure, ok := errors.AsType[*client.TaskError](err); !ok || failure.ID != "7" || failure.Resumable != c.resumable {
				t.Errorf("%s: %#v", fault, err)
			}
		})
	}
}

func TestCancellingACallCancelsItsTaskButLeavingWaitDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(mcp.MethodCallTool, created).and(mcp.MethodGetTask, working).and(mcp.MethodCancelTask, `{}`)
		c := client.New(s, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := c.Wait(ctx, "7")
		expectError(t, err, context.DeadlineExceeded, "")
		expect(t, "cancellations", len(s.requests(mcp.MethodCancelTask)), 0)

		ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = c.CallTool(ctx, "t", nil)
		expectError(t, err, context.DeadlineExceeded, "")
		expect(t, "cancellations", len(s.requests(mcp.MethodCancelTask)), 1)
	})
}

func TestADetachedTaskIsPickedUpByAnotherClient(t *testing.T) {
	s := play(mcp.MethodCallTool, created, done).and(mcp.MethodGetTask, completed)
	id, res, err := client.New(s, nil).StartTool(t.Context(), "t", nil)
	if id != "7" || res != nil || err != nil || len(s.requests(mcp.MethodGetTask)) > 0 {
		t.Fatalf("StartTool = %q, %v, %v", id, res, err)
	}
	if res, err = client.New(s, nil).Wait(t.Context(), id); err != nil || res.Text() != "done" {
		t.Errorf("Wait = %v, %v", res, err)
	}
	if id, res, err = client.New(s, nil).StartTool(t.Context(), "t", nil); id != "" || err != nil || res.Text() != "done" {
		t.Errorf("an immediate answer gave %q, %v, %v", id, res, err)
	}
}

func TestATaskIsReadHoweverItSpellsTimes(t *testing.T) {
	at := time.Date(2026, 7, 28, 10, 30, 0, 0, time.UTC)
	for stamp, want := range map[string]time.Time{
		"2026-07-28T10:30:00Z": at, "2026-07-28T10:30:00.000000": at, "2026-07-28T12:30:00+0200": at, "2026-07-28T12:30:00+02": at, "2026-W31-2": {},
	} {
		c := client.New(play(mcp.MethodGetTask, `{"taskId":"x","status":"completed","createdAt":"`+stamp+`","lastUpdatedAt":"`+stamp+
			`","ttlMs":60000.0,"pollIntervalMs":5e2,"result":`+done+`}`), nil)
		if _, err := c.Wait(t.Context(), "x"); err != nil {
			t.Fatalf("%s: %v", stamp, err)
		}
		task, _ := c.Task(t.Context(), "x")
		if !task.CreatedAt.Equal(want) || !task.LastUpdatedAt.Equal(want) || *task.TTLMs != 60000 || task.PollIntervalMs != 500 {
			t.Errorf("%s: got %+v", stamp, task)
		}
	}
}
