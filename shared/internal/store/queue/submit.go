package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Limits of one script call, which keep it to a few milliseconds.
const (
	// MaxPerCall is the most jobs that one call takes.
	MaxPerCall = 100
	// MaxTogether is the most jobs of a graph, which one call stores.
	MaxTogether = 200
)

// Submitted is what came of a submit.
type Submitted struct {
	// ID is the new job's, or the earlier one's if Repeated.
	ID       string
	Repeated bool
	// Record is set if it was asked for.
	Record *Record
	// Trace is the job's, where the submit service has sent it.
	Trace string
	// WakeDispatcher asks this caller, of all callers, to start a dispatcher.
	WakeDispatcher bool
}

type submitOptions struct {
	Plain    bool        `json:"plain,omitempty"`
	Key      string      `json:"key,omitempty"`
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
	args       []any
	job        NewJob
	wantRecord bool
	// ctx ends when the caller gives up, after which the job is no longer sent.
	ctx    context.Context
	done   chan struct{}
	result Submitted
	err    error
}

// Submit creates a job. Its errors are a *Refusal, ErrFull, ErrUnavailable or ErrBlobStore.
func (s *Store) Submit(ctx context.Context, j NewJob, wantRecord bool) (Submitted, error) {
	return restoring(ctx, s, func() (Submitted, error) { return s.addToPile(ctx, j, wantRecord) })
}

func (s *Store) addToPile(ctx context.Context, j NewJob, wantRecord bool) (Submitted, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	pending := &pendingSubmit{args: j.arguments(wantRecord), job: j, wantRecord: wantRecord, ctx: ctx, done: make(chan struct{})}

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
		answer, err := s.send(context.Background(), shortcutFor(pile), args)
		wake := answer.flag(0)
		for i, pending := range pile {
			if pending.err = err; err == nil {
				pending.result, pending.err = pending.parse(answer, i)
			}
			if pending.err == nil {
				pending.result.WakeDispatcher, wake = wake, false
			}
			close(pending.done)
		}
	}
}

func shortcutFor(pile []*pendingSubmit) submitOptions {
	options := pile[0].job.shortcut()
	for _, other := range pile[1:] {
		if options != (submitOptions{Plain: true}) || other.job.shortcut() != options || other.policy() != pile[0].policy() {
			return submitOptions{}
		}
	}
	return options
}

func (s *Store) send(ctx context.Context, options submitOptions, jobs []any) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if s.Full(ctx) {
		return nil, store.ErrFull
	}
	s.memory.expect(jobs)
	return s.run(ctx, submitScript, append([]any{writeLine(options)}, jobs...)...)
}

func (p *pendingSubmit) policy() string { return reply(p.args).text(1) }

// parse reads the outcome of the job at position i of a call.
func (p *pendingSubmit) parse(answer reply, i int) (Submitted, error) {
	own := answer.list(1).list(i)
	if reason := answer.text(1); reason != "" {
		own = reply{"created", p.job.ID, p.shortcutView(reason, answer.number(2), answer.number(3), i)}
	}
	submitted := parseSubmitted(own)
	if view := own.list(2); len(view) > 0 {
		submitted.Record = new(parseViewWith(view, cmp.Or(view.text(5), p.job.request())))
	}
	return submitted, statusError(own, 0)
}

// shortcutView makes up the view that the shortcut spares Redis, as far as a caller sees it.
func (p *pendingSubmit) shortcutView(reason string, aheadOfFirst, now, position int) []any {
	if !p.wantRecord {
		return nil
	}
	state := fmt.Sprintf("in_lane|0|%d|||||\n%s\n%s", now, p.policy(), writeLine(p.job.optional()))
	if aheadOfFirst < 0 {
		position = 0
	}
	return []any{p.job.ID, state, reason, int64(0), int64(aheadOfFirst + position)}
}

func parseSubmitted(own reply) Submitted {
	return Submitted{ID: own.text(1), Repeated: own.text(0) == "repeated"}
}

// sendEach gives what came of the first job, and each one's refusal or nil.
func (s *Store) sendEach(ctx context.Context, options submitOptions, jobs []NewJob) (first Submitted, refusals []error, err error) {
	var args []any
	for _, j := range jobs {
		args = append(args, j.arguments(false)...)
	}
	refusals, err = restoring(ctx, s, func() ([]error, error) {
		answer, err := s.send(ctx, options, args)
		answers, refusals := answer.list(1), make([]error, len(jobs))
		for i := 0; i < len(answers) && err == nil; i++ {
			refusals[i] = statusError(answers.list(i), i)
			if _, refused := errors.AsType[*Refusal](refusals[i]); !refused {
				err = refusals[i]
			}
		}
		first = parseSubmitted(answers.list(0))
		first.WakeDispatcher = answer.flag(0)
		return refusals, err
	})
	return first, refusals, err
}

// sendAll gives what came of the first job, or else the first refusal.
func (s *Store) sendAll(ctx context.Context, options submitOptions, jobs []NewJob) (Submitted, error) {
	first, refusals, err := s.sendEach(ctx, options, jobs)
	return first, cmp.Or(err, cmp.Or(refusals...))
}

// SubmitTogether creates all the jobs or none. A parent must come before its
// dependants. Only the first job may have a Dedupe, which stands for all.
func (s *Store) SubmitTogether(ctx context.Context, jobs []NewJob) (first Submitted, err error) {
	return s.sendAll(ctx, submitOptions{Together: true}, jobs)
}

// Check gives the refusal, or nil, that each of up to MaxPerCall jobs, or of a graph's, would meet, backlogs and quotas aside. It stores nothing.
func (s *Store) Check(ctx context.Context, jobs []NewJob) (refusals []error, err error) {
	_, refusals, err = s.sendEach(ctx, submitOptions{Dry: true}, jobs)
	return refusals, err
}

// SubmitTick creates a due schedule's jobs and moves the schedule on to next, as
// one step. Of all who try for one tick, the others get the refusal StaleTick.
func (s *Store) SubmitTick(ctx context.Context, due Schedule, next time.Time, jobs ...NewJob) error {
	tick := &storedTick{Key: due.Key, At: due.NextAt.UnixMilli(), Next: next.UnixMilli()}
	_, err := s.sendAll(ctx, submitOptions{Tick: tick, Together: true}, jobs)
	return err
}
