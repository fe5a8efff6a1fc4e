package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const barWidth = 24

// A meter shows how a call is getting on: as a bar on a terminal, and elsewhere as a line a second at most.
type meter struct {
	to *stream

	mu       sync.Mutex
	shown    time.Time
	taskID   string
	spinning chan struct{} // closed to stop the animation
	stopped  sync.WaitGroup
}

func (m *meter) progress(_ context.Context, p mcp.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := time.Second
	if m.to.redraws() {
		pause /= 30
	}
	if time.Since(m.shown) < pause && p.Progress != p.Total {
		return
	}
	m.shown = time.Now()
	if p.Total <= 0 {
		m.show(fmt.Sprintf("%.15g %s", p.Progress, p.Message))
		return
	}
	part := min(max(p.Progress/p.Total, 0), 1)
	filled := int(part * barWidth)
	m.show(fmt.Sprintf("%s %d%% %s", m.bar(0, filled), int(part*100), p.Message))
}

func (m *meter) bar(from, length int) string {
	if !m.to.redraws() {
		return ""
	}
	return strings.Repeat("░", from) + strings.Repeat("█", length) + strings.Repeat("░", barWidth-from-length)
}

func (m *meter) show(line string) {
	if m.to.redraws() {
		m.to.status(oneLine(line))
	} else {
		m.to.linef("progress: %s", oneLine(line))
	}
}

// task shows a task's status. A task does not say how far it is, so its bar only moves to and fro.
func (m *meter) task(_ context.Context, task mcp.Task) {
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	if task.Status.Ended() {
		return
	}
	if m.taskID != task.ID {
		m.taskID = task.ID
		m.to.linef("%s", m.to.paint(dim, "task "+oneLine(task.ID)))
	}
	if !m.to.redraws() {
		m.to.linef("progress: %s", taskLine(task))
		return
	}
	stop := make(chan struct{})
	m.spinning = stop
	m.stopped.Go(func() {
		const length, span = 4, barWidth - 4
		for ticks := time.Tick(time.Second / 12); ; {
			step := int(time.Now().UnixMilli() * 12 / 1000 % (2 * span))
			m.to.status(m.bar(min(step, 2*span-step), length) + " " + taskLine(task))
			select {
			case <-stop:
				return
			case <-ticks:
			}
		}
	})
}

// stop takes the bar off the terminal.
func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spinning != nil {
		close(m.spinning)
		m.spinning = nil
		m.stopped.Wait()
	}
	m.to.clearStatus()
}
