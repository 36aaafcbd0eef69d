// Package work is what a worker does: it runs the jobs that come to its inbox, many
// at a time. An invocation ends when it falls idle, and a standing worker when it is stopped.
package work

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/traces"
)

const (
	// windDown is the time kept for stopping handlers and storing their outcomes.
	windDown = 10 * time.Second
	// retryPause spaces the tries of a call that must get through.
	retryPause = 200 * time.Millisecond
)

// ErrAbandoned says that a handler ignored its cancellation and is still
// running. Only ending the process stops it.
var ErrAbandoned = errors.New("a handler ignored its cancellation and was abandoned")

// Worker runs invocations.
type Worker struct {
	Queue *queue.Store
	Blobs blob.Store
	Kinds submit.Catalog
	// Submit makes the children that steps call.
	Submit *submit.Service
	// HTTP is the guarded client, for sources.
	HTTP *http.Client
	// Links makes those that a reference to a parent's file becomes.
	Links  submit.Links
	Traces *traces.Tracer
}

func (w *Worker) reader() submit.Reader { return submit.Reader{Queue: w.Queue, Blobs: w.Blobs} }

// invocation is the state of one Run.
type invocation struct {
	*Worker
	worker *queue.Worker
	// post is set for a standing worker.
	post *queue.Post
	// taking ends when it must take no more jobs, and running when handlers must stop. storing outlasts that by windDown.
	taking, running, storing context.Context
	outbox                   outbox

	mu sync.Mutex
	// held are the attempts from their start until their outcome is stored.
	held map[queue.Ticket]*attempt
	// earned is its credit, with the tickets that it is through with.
	earned queue.Credit
	// received counts the tickets that it has read.
	received  queue.Credit
	started   int
	abandoned bool
	// unfit says that it was given a job which it is not configured to run.
	unfit bool
	// emptied is signalled when held becomes empty.
	emptied chan struct{}
	// collecting is signalled when the jobs that a finish started are about to be read.
	collecting chan struct{}
	// spare passes an attempt to a goroutine that is through with its last.
	spare chan *attempt
}

// Run works as the launched worker id, and gives how many attempts it started.
// ctx's deadline is the invocation's end. Cancelling ctx hands running jobs back.
// Nothing of it runs on after it returns, unless it returns ErrAbandoned.
func (w *Worker) Run(ctx context.Context, id, requestID string) (started int, err error) {
	return w.RunUntil(ctx, ctx, id, requestID)
}

// RunUntil is Run for a worker that takes no more jobs once open ends, and finishes those that it has.
func (w *Worker) RunUntil(ctx, open context.Context, id, requestID string) (started int, err error) {
	inv, end := w.newInvocation(ctx, open)
	defer end()
	if err := inv.join(id, requestID); err != nil {
		if errors.Is(err, store.ErrNotFound) {
			return 0, nil // A duplicate of the event, or one that came too late.
		}
		return 0, err
	}
	return inv.work()
}

// Stand is RunUntil for a standing worker. Nothing but its two contexts ends it.
func (w *Worker) Stand(ctx, open context.Context, post queue.Post) {
	inv, end := w.newInvocation(ctx, open)
	defer end()
	inv.worker, inv.post = w.Queue.Standing(post), &post
	_, _ = inv.work() // An abandoned handler has been logged.
}

func (w *Worker) newInvocation(ctx, open context.Context) (inv *invocation, end func()) {
	running, storing, endLifetimes := lifetimes(ctx)
	taking, stopTaking := context.WithCancel(running)
	stopWatching := context.AfterFunc(open, stopTaking)
	inv = &invocation{Worker: w, taking: taking, running: running, storing: storing, held: map[queue.Ticket]*attempt{}, emptied: make(chan struct{}, 1)}
	inv.outbox.filled, inv.collecting, inv.spare = make(chan struct{}, 1), make(chan struct{}, 1), make(chan *attempt)
	return inv, func() {
		close(inv.spare)
		stopWatching()
		stopTaking()
		endLifetimes()
	}
}

func (inv *invocation) work() (started int, err error) {
	inv.earned, inv.worker.Collects = inv.worker.Credit, true
	background, stopBackground := context.WithCancel(inv.storing)
	var loops sync.WaitGroup
	loops.Go(func() { inv.renewLeases(background) })
	loops.Go(func() { inv.sendOutbox(background) })
	if cursor, left := inv.receive(); !left {
		if err := inv.worker.Leave(inv.storing, cursor); err != nil {
			slog.Warn("could not hand back unstarted jobs; their leases will expire", "error", err)
		}
	}
	inv.awaitEmpty()
	stopBackground()
	loops.Wait()

	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.abandoned {
		return inv.started, ErrAbandoned
	}
	return inv.started, nil
}

func lifetimes(ctx context.Context) (running, storing context.Context, end func()) {
	deadline, has := ctx.Deadline()
	if !has {
		deadline = time.Now().Add(queue.Forever)
	}
	margin := min(windDown, time.Until(deadline)/4)
	running, stopRunning := context.WithDeadline(ctx, deadline.Add(-margin))
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(running, func() {
		select {
		case <-time.After(margin * 9 / 10):
			stopStoring()
		case <-storing.Done():
		}
	})
	return running, storing, func() { stopRunning(); stopStoring() }
}

// join tries for as long as the launch's jobs could still be this worker's.
func (inv *invocation) join(id, requestID string) error {
	ctx, cancel := context.WithTimeout(inv.storing, 2*inv.Queue.Lease())
	defer cancel()
	nonce := queue.NewID()
	deadline, _ := inv.running.Deadline()
	return insist(ctx, func() (err error) {
		inv.worker, err = inv.Queue.Join(ctx, id, nonce, requestID, time.Until(deadline))
		return err
	})
}

// insist repeats a call while Redis is unavailable, until ctx ends.
func insist(ctx context.Context, call func() error) error {
	for {
		if err := call(); !errors.Is(err, store.ErrUnavailable) || !pause(ctx) {
			return err
		}
	}
}

func pause(ctx context.Context) (goOn bool) {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}

// receive starts jobs as they come, until the worker is idle or must stop.
func (inv *invocation) receive() (cursor string, left bool) {
	heardAt, stoodAt := time.Now(), time.Time{}
	for {
		if inv.post != nil && time.Since(stoodAt) > inv.Queue.Lease()/3 && inv.taking.Err() == nil &&
			inv.worker.Stand(inv.storing, *inv.post, cursor, inv.credit(nil), inv.received) == nil {
			stoodAt = time.Now()
		}
		mail, err := inv.worker.Receive(inv.taking, cursor)
		if inv.taking.Err() != nil {
			return cursor, false
		}
		if err == nil {
			inv.interrupt(mail.Stop)
			for tickets := range slices.Chunk(mail.Run, queue.MaxPerCall) {
				inv.start(inv.worker.Start, mail.Cursor, tickets)
			}
			for tickets := range slices.Chunk(mail.Started, queue.MaxPerCall) {
				signal(inv.collecting)
				inv.start(inv.worker.Collect, mail.Cursor, tickets)
			}
			cursor, heardAt = mail.Cursor, time.Now()
		}
		mayEnd := inv.post == nil && inv.idle()
		if err == nil && len(mail.Run)+len(mail.Started) == 0 && mayEnd {
			if left, err = inv.worker.LeaveIfIdle(inv.taking, cursor); left {
				return cursor, true
			}
		}
		// With nothing in hand, waiting for Redis to return would only cost money.
		if err != nil && (mayEnd && time.Since(heardAt) > inv.Queue.Lease() || !pause(inv.taking)) {
			return cursor, false
		}
	}
}

func (inv *invocation) start(begin func(context.Context, string, []queue.Ticket) ([]*queue.Record, error), cursor string, tickets []queue.Ticket) {
	var records []*queue.Record
	err := insist(inv.storing, func() (err error) {
		records, err = begin(inv.storing, cursor, tickets)
		return err
	})
	if err != nil {
		slog.Error("could not start jobs; their leases will expire", "jobs", len(tickets), "error", err)
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for i, ticket := range tickets {
		inv.received = inv.received.After(ticket)
		if err != nil || records[i] == nil || inv.held[ticket] != nil {
			inv.earned = inv.earned.After(ticket)
			continue
		}
		attempt := newAttempt(inv, ticket, records[i])
		inv.held[ticket] = attempt
		inv.started++
		select {
		case inv.spare <- attempt:
		default:
			go inv.runFrom(attempt)
		}
	}
}

// runFrom stays for more attempts, since growing a new goroutine's stack costs as much as a short job.
func (inv *invocation) runFrom(first *attempt) {
	first.run()
	for next := range inv.spare {
		next.run()
	}
}

// interrupt cancels the handlers of jobs that are no longer this worker's.
func (inv *invocation) interrupt(tickets []queue.Ticket) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, ticket := range tickets {
		if attempt := inv.held[ticket]; attempt != nil {
			attempt.cancel()
		}
	}
}

func (inv *invocation) release(outcomes []queue.Outcome) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, outcome := range outcomes {
		delete(inv.held, outcome.Ticket)
		inv.earned = inv.earned.After(outcome.Ticket)
	}
	if len(inv.held) == 0 {
		signal(inv.emptied)
	}
}

func (inv *invocation) idle() bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return len(inv.held) == 0
}

func (inv *invocation) awaitEmpty() {
	for !inv.idle() && inv.storing.Err() == nil {
		select {
		case <-inv.emptied:
		case <-inv.storing.Done():
		}
	}
}

// credit is how much this worker will have had room for, once some outcomes are stored.
func (inv *invocation) credit(finishing []queue.Outcome) queue.Credit {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	// A standing worker has no successor that could do better.
	if (inv.abandoned || inv.unfit) && inv.post == nil || inv.taking.Err() != nil {
		return queue.Closed
	}
	credit := inv.earned
	for _, outcome := range finishing {
		credit = credit.After(outcome.Ticket)
	}
	return credit
}

// renewLeases never gives up on a job for want of Redis: only an answer that the lease is lost stops it.
func (inv *invocation) renewLeases(ctx context.Context) {
	ticker := time.NewTicker(inv.Queue.Lease() / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		_ = insist(ctx, func() error {
			inv.mu.Lock()
			tickets := slices.Collect(maps.Keys(inv.held))
			inv.mu.Unlock()
			_, lost, err := inv.worker.Renew(ctx, inv.credit(nil), tickets)
			inv.interrupt(lost)
			return err
		})
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
