package tasks

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// maxDeaths stops a task that kills its replica from killing them all, for ever.
const maxDeaths = 3

// noteTrouble returns an error of the store, and remembers when there was one.
func (m *Manager) noteTrouble(ctx context.Context, err error) error {
	if !errors.Is(err, mcp.ErrNotFound) && !errors.Is(ctx.Err(), context.Canceled) {
		m.troubled.Store(time.Now().UnixNano())
	}
	return err
}

// dead reports whether another replica's lease is gone. Just after the store
// was away every lease may be, so their holders get time to renew them first.
func (m *Manager) dead(ctx context.Context, owner string) (bool, error) {
	_, err := m.opts.Store.Get(ctx, m.leaseKey(owner))
	if errors.Is(err, mcp.ErrNotFound) {
		return time.Since(time.Unix(0, m.troubled.Load())) > m.opts.Lease/2, nil
	}
	if err != nil {
		return false, m.noteTrouble(ctx, err)
	}
	return false, nil
}

// attend returns r, after continuing or failing it if no replica is running it.
func (m *Manager) attend(ctx context.Context, r *record) *record {
	var orphan bool
	var err error
	switch {
	case r.Status.Ended():
	case r.Owner == "" || r.Owner == m.self:
		orphan = m.job(r.ID) == nil
	default:
		orphan, err = m.dead(ctx, r.Owner)
	}
	rescued := r
	if orphan {
		rescued, err = m.rescue(ctx, r)
	}
	if err != nil {
		m.opts.Logger.WarnContext(ctx, "a task may have no replica", "task", r.ID, "error", err)
		return r
	}
	return rescued
}

func (m *Manager) rescue(ctx context.Context, orphan *record) (*record, error) {
	var reason *mcp.Error
	switch {
	case orphan.Restart == nil:
		reason = mcp.Errorf(mcp.CodeOutcomeUnknown, "the replica that ran this task died, and the task is not restartable; part of its work may have been done")
	case orphan.died() && orphan.Restart.Deaths >= maxDeaths:
		reason = mcp.Errorf(mcp.CodeOutcomeUnknown, "%d replicas died while running this task, so it is not restarted again", maxDeaths+1)
	default:
		return m.adopt(ctx, orphan)
	}
	return m.modify(ctx, orphan.ID, func(r *record) bool {
		if r.Owner != orphan.Owner {
			return false
		}
		r.fail(reason, m.opts.TTL)
		return true
	})
}

// died reports whether an orphan's function was running when its replica went.
func (r *record) died() bool { return r.Owner != "" && r.Status == mcp.TaskWorking }

// adopt continues an orphan here, if there is room and no other replica is quicker.
func (m *Manager) adopt(ctx context.Context, orphan *record) (*record, error) {
	if m.server == nil {
		return orphan, nil
	}
	from := orphan.Restart
	j := m.newJob(mcp.WithCaller(context.Background(), from.Caller), orphan.ID, &mcp.Request{
		Method: mcp.MethodCallTool, Name: from.Tool, Arguments: from.Arguments,
		Meta: mcp.RequestMeta{ProtocolVersion: mcp.Version, ClientInfo: from.ClientInfo, Capabilities: from.Capabilities, Extra: from.Meta},
	})
	j.runOnServer(true)
	if m.admit(j) != nil {
		return orphan, nil
	}
	r, err := orphan, m.holdLease(ctx)
	if err == nil {
		err = m.markOpen(ctx, orphan)
	}
	if err == nil {
		r, err = m.modify(ctx, j.id, func(r *record) bool {
			if r.Owner != orphan.Owner {
				return false
			}
			if r.died() {
				r.Restart.Deaths++
			}
			r.Owner = m.self
			return true
		})
	}
	if err != nil || !j.owns(r) {
		m.dismiss(j)
		return r, err
	}
	go j.drive(r, nil)
	return r, nil
}

func (m *Manager) markOpen(ctx context.Context, r *record) error {
	_, err := m.opts.Store.Put(ctx, m.openKey(m.self, r.ID), mcp.Record{Value: []byte{recordFormat}, Expires: r.Expires})
	if errors.Is(err, mcp.ErrConflict) {
		return nil
	}
	return err
}

func (m *Manager) keepSweeping() {
	for pause(m.life, m.opts.Lease) {
		if err := m.sweep(m.life); err != nil && m.life.Err() == nil {
			m.opts.Logger.Warn("could not look for orphaned tasks", "error", err)
		}
		m.subscribe()
	}
}

// sweep attends to the unfinished tasks of dead replicas, asked for or not.
func (m *Manager) sweep(ctx context.Context) (err error) {
	open := map[string][]string{}
	for key, err := range m.opts.Store.Keys(ctx, m.openPrefix()) {
		if err != nil {
			return m.noteTrouble(ctx, err)
		}
		if owner, id, _ := strings.Cut(strings.TrimPrefix(key, m.openPrefix()), "/"); owner != m.self {
			open[owner] = append(open[owner], id)
		}
	}
	for owner, ids := range open {
		dead, failure := m.dead(ctx, owner)
		for i := 0; dead && i < len(ids) && ctx.Err() == nil; i++ {
			failure = errors.Join(failure, m.sweepTask(ctx, owner, ids[i]))
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (m *Manager) sweepTask(ctx context.Context, owner, id string) error {
	r, _, err := m.load(ctx, id)
	if err == nil {
		if r = m.attend(ctx, r); !r.Status.Ended() && (r.Owner == owner || r.Owner == "") {
			return nil // left for a replica with room
		}
	} else if !errors.Is(err, mcp.ErrNotFound) {
		return err
	}
	return m.opts.Store.Delete(ctx, m.openKey(owner, id))
}
