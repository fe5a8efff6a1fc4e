package cluster

import "sync"

// overhead is what an item counts for in a queue, beside its bytes.
const overhead = 128

// A queue passes items to one reader without ever making a writer wait.
type queue[T any] struct {
	limit int // in bytes
	wake  chan struct{}

	mu    sync.Mutex
	items []T
	size  int
}

func newQueue[T any](limit int) *queue[T] {
	return &queue[T]{limit: limit, wake: make(chan struct{}, 1)}
}

// put adds an item of a size, unless the queue is full.
func (q *queue[T]) put(item T, size int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+size+overhead > q.limit {
		return false
	}
	q.items, q.size = append(q.items, item), q.size+size+overhead
	signal(q.wake)
	return true
}

// take empties the queue.
func (q *queue[T]) take() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	items := q.items
	q.items, q.size = nil, 0
	return items
}
