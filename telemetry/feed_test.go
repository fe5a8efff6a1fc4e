package telemetry_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

func TestFeedKeepsTheNewestCallsAndTrueTotals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var feed telemetry.Feed
		feed.Add(telemetry.Call{Ended: time.Now(), Method: mcp.MethodListen, Duration: time.Hour, Outcome: telemetry.OutcomeTimeout})
		for ms := range time.Duration(1000) {
			feed.Add(telemetry.Call{Ended: time.Now(), Duration: (ms + 1) * time.Millisecond, Outcome: telemetry.OutcomeOK})
		}
		if calls, total := feed.Recent(); total != 1001 || len(calls) != 200 || calls[0].Duration != time.Second || calls[199].Duration != 801*time.Millisecond {
			t.Errorf("%d of %d calls, the newest %v", len(calls), total, calls[0])
		}
		if calls, total := feed.Failures(); total != 1 || calls[0].Method != mcp.MethodListen {
			t.Errorf("the failure was crowded out: %v", calls)
		}
		time.Sleep(7 * time.Second)
		points := feed.Points()
		near := func(got, want time.Duration) bool { return (got - want).Abs() < want/20 }
		if p := points[59]; p.Calls != 1001 || p.Failed != 1 || !near(p.P50, 500*time.Millisecond) || !near(p.P99, 990*time.Millisecond) {
			t.Errorf("got %+v", p)
		}
		if p := points[60]; p.Calls != 0 || p.Length != 2*time.Second {
			t.Errorf("the step in progress is %+v", p)
		}
		time.Sleep(5 * time.Minute)
		for _, p := range feed.Points() {
			if p.Calls != 0 {
				t.Errorf("old calls came round again: %+v", p)
			}
		}
	})
}
