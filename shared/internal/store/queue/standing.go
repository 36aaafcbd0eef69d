package queue

import "context"

// sharedMark begins the id of a worker that is no Lambda invocation, as lua/lib/workers.lua expects.
const sharedMark = "+"

// Post describes a standing worker. A process has one for each class.
type Post struct {
	Class Class
	// Process is its process's name.
	Process string
	Kinds   []string
	// Credit is how much it runs at a time.
	Credit Credit
}

// Standing makes a standing worker, which gets jobs once it has called Stand.
func (s *Store) Standing(post Post) *Worker {
	return s.newWorker(sharedMark+NewID(), post.Process, post.Credit)
}

// Stand keeps a standing worker on the books for a lease. received counts the tickets of its inbox up to cursor.
func (w *Worker) Stand(ctx context.Context, post Post, cursor string, credit, received Credit) error {
	_, err := w.store.run(ctx, standScript, w.id, string(post.Class), kindList(post.Kinds), post.Process, w.store.options.Digest,
		orInboxStart(cursor), credit.Jobs, received.Jobs, credit.Bytes, received.Bytes)
	return err
}
