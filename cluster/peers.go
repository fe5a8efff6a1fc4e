package cluster

import "context"

type peers struct{ mirror *mirror }

func joinPeers(ctx context.Context, n *Node) (*peers, error) {
	post, err := newPost(n.engine, n.keys, n.self)
	if err != nil {
		return nil, err
	}
	if n.bus.mirror, err = newMirror(post, n.bus); err != nil {
		return nil, err
	}
	return &peers{n.bus.mirror}, n.engine.conn.Flush()
}

func (p *peers) leave() { p.mirror.drain() }
