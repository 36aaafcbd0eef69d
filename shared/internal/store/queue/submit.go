package queue

import (
	"context"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Limits of one script call, which keep it to a few milliseconds.
const (
	// MaxPerCall is the most jobs that one call takes.
	MaxPerCall = 100
	// MaxTogether is the most jobs that SubmitTogether takes.
	MaxTogether = 200
)

// Submitted is what came of a submit.
type Submitted struct {
	// ID is the new job's, or the earlier one's if Repeated.
	ID       string
	Repeated bool
	// Record is set if it was asked for.
	Record *Record
	// WakeDispatcher asks this caller, of all callers, to start a dispatcher.
	WakeDispatcher bool
}

type submitOptions struct {
	Together bool        `json:"together,omitempty"`
	Dry      bool        `json:"dry,omitempty"`
	Batch    string      `json:"batch,omitempty"`
	Total    int         `json:"total,omitempty"`
	Tick     *storedTick `json:"tick,omitempty"`
}

type storedTick struct {
	Key  string `json:"key"`
	At   int64  `json:"at"`
	Next int64  `json:"next"`
}

// submitPile holds the submits that came while a call was in flight. They go in
// the next call together, so a busy process makes few calls and an idle one waits for nothing.
type submitPile struct {
	mu      sync.Mutex
	waiting []*pendingSubmit
	sending bool
}

type pendingSubmit struct {
	args []any
	// ctx ends when the caller gives up, after which the job is no longer sent.
	ctx    context.Context
	done   chan struct{}
	result Submitted
	err    error
}

// Submit creates a job. Its errors are a *Refusal, ErrFull or ErrUnavailable.
func (s *Store) Submit(ctx context.Context, j NewJob, wantRecord bool) (Submitted, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	pending := &pendingSubmit{args: j.arguments(wantRecord), ctx: ctx, done: make(chan struct{})}

	s.submits.mu.Lock()
	s.submits.waiting = append(s.submits.waiting, pending)
	if !s.submits.sending {
		s.submits.sending = true
		go s.sendPile()
	}
	s.submits.mu.Unlock()

	select {
	case <-pending.done:
		return pending.result, pending.err
	case <-ctx.Done():
		return Submitted{}, s.redis.Translate(ctx.Err())
	}
}

func (p *submitPile) take() []*pendingSubmit {
	p.mu.Lock()
	defer p.mu.Unlock()
	var taken []*pendingSubmit
	for len(p.waiting) > 0 && len(taken) < MaxPerCall {
		if p.waiting[0].ctx.Err() == nil {
			taken = append(taken, p.waiting[0])
		}
		p.waiting = p.waiting[1:]
	}
	p.sending = len(taken) > 0
	return taken
}

func (s *Store) sendPile() {
	for pile := s.submits.take(); len(pile) > 0; pile = s.submits.take() {
		var args []any
		for _, pending := range pile {
			args = append(args, pending.args...)
		}
		answers, wake, err := s.send(context.Background(), submitOptions{}, args)
		for i, pending := range pile {
			if pending.err = err; err == nil {
				pending.result, pending.err = parseSubmitted(answers.list(i)), statusError(answers.list(i), 0)
			}
			if pending.err == nil {
				pending.result.WakeDispatcher, wake = wake, false
			}
			close(pending.done)
		}
	}
}

func (s *Store) send(ctx context.Context, options submitOptions, jobs []any) (answers reply, wake bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if s.Full(ctx) {
		return nil, false, store.ErrFull
	}
	s.memory.expect(jobs)
	answer, err := s.run(ctx, submitScript, append([]any{writeLine(options)}, jobs...)...)
	return answer.list(1), answer.flag(0), err
}

func parseSubmitted(answer reply) Submitted {
	submitted := Submitted{ID: answer.text(1), Repeated: answer.text(0) == "repeated"}
	if view := answer.list(2); len(view) > 0 {
		submitted.Record = new(parseView(view))
	}
	return submitted
}

// sendAll gives what came of the first job, or else the first refusal.
func (s *Store) sendAll(ctx context.Context, options submitOptions, jobs []NewJob) (Submitted, error) {
	var args []any
	for _, j := range jobs {
		args = append(args, j.arguments(false)...)
	}
	answers, wake, err := s.send(ctx, options, args)
	for i := 0; i < len(answers) && err == nil; i++ {
		err = statusError(answers.list(i), i)
	}
	first := parseSubmitted(answers.list(0))
	first.WakeDispatcher = wake
	return first, err
}

// SubmitTogether creates all the jobs or none. A parent must come before its
// dependants. Only the first job may have a Dedupe, which stands for all.
func (s *Store) SubmitTogether(ctx context.Context, jobs []NewJob) (first Submitted, err error) {
	return s.sendAll(ctx, submitOptions{Together: true}, jobs)
}

// Check gives the first refusal that up to MaxPerCall jobs would meet, backlogs aside, and stores nothing.
func (s *Store) Check(ctx context.Context, jobs []NewJob) error {
	_, err := s.sendAll(ctx, submitOptions{Dry: true}, jobs)
	return err
}

// SubmitTick creates a due schedule's job and moves the schedule on to next, as
// one step. Of all who try for one tick, the others get the refusal StaleTick.
func (s *Store) SubmitTick(ctx context.Context, due Schedule, next time.Time, j NewJob) error {
	tick := &storedTick{Key: due.Key, At: due.NextAt.UnixMilli(), Next: next.UnixMilli()}
	_, err := s.sendAll(ctx, submitOptions{Tick: tick}, []NewJob{j})
	return err
}
