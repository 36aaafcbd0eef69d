package handler

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// The types of step.
const (
	ValueStep  = "value"
	SleepStep  = "sleep"
	SignalStep = "signal"
	CallStep   = "call"
)

// Step is one that a run asks for.
type Step struct {
	Name, Type string
	Value      json.RawMessage
	// Wait is a sleep's length, or a signal's timeout unless it is zero.
	Wait   time.Duration
	Signal string
	// Call is a job's request, or a list of them.
	Call json.RawMessage
}

// ErrSuspended says that a run is over, and that its job will run again.
var ErrSuspended = errors.New("the job is suspended, and will run again from its top")

// StepRefusal is a step that no further attempt could take.
type StepRefusal struct{ Code, Message string }

func (r *StepRefusal) Error() string { return r.Message }

// Journal is where a job's steps are kept.
type Journal interface {
	// Take gives the step's value. ErrSuspended has ended the run.
	Take(step Step) (json.RawMessage, error)
	// Lasts says whether the run has that long for another step.
	Lasts(need time.Duration) bool
	// Leave ends the run, for one with all its time.
	Leave()
}

// Watcher is a Journal that hears of each value as it is worked out. The work gets under, and end gets the step's error.
type Watcher interface {
	Watch(ctx context.Context, name string) (under context.Context, end func(error))
}

var errNoReturn = errors.New("the step's function did not return")

// Steps is one run's way through its job's steps.
type Steps struct {
	journal  Journal
	finished map[string]json.RawMessage

	mu     sync.Mutex
	counts map[string]int
	// longest is the time of the slowest value that this run has stored.
	longest time.Duration
	// Each value that is being worked out holds a share of working, so that the run does not end under one.
	working *semaphore.Weighted
	over    bool
}

// NewSteps takes the values of those that earlier runs have finished.
func NewSteps(journal Journal, finished map[string]json.RawMessage) *Steps {
	return &Steps{journal: journal, finished: finished, counts: map[string]int{}, working: semaphore.NewWeighted(allShares)}
}

const allShares = math.MaxInt32

type withinStep struct{}

// next gives a step's name in the journal, and its value if it has one. A # in the
// handler's name is doubled, so that no such name can look like a numbered one.
func (s *Steps) next(ctx context.Context, name string) (unique string, value json.RawMessage, err error) {
	if outer, nested := ctx.Value(withinStep{}).(string); nested {
		return "", nil, &StepRefusal{"invalid_step", "cannot be taken inside the step " + strconv.Quote(outer) + ", which a later run passes over"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[name]++
	if unique = strings.ReplaceAll(name, "#", "##"); s.counts[name] > 1 {
		unique += "#" + strconv.Itoa(s.counts[name])
	}
	return unique, s.finished[unique], nil
}

// Value gives a stored value, or else works it out and stores it.
func (s *Steps) Value(ctx context.Context, name string, work func(context.Context) (json.RawMessage, error)) (_ json.RawMessage, err error) {
	unique, value, err := s.next(ctx, name)
	if value != nil || err != nil {
		return value, err
	}
	if err := CheckStepName(unique); err != nil {
		return nil, &StepRefusal{"invalid_step", "name: " + err.Error()}
	}
	// A step that is cut off would be paid for twice.
	if longest := s.noteTime(0); longest > 0 && !s.journal.Lasts(2*longest) {
		return s.alone(ctx, func() (json.RawMessage, error) {
			s.journal.Leave()
			return nil, ErrSuspended
		})
	}
	if err := s.acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.working.Release(1)
	if watcher, watches := s.journal.(Watcher); watches {
		var end func(error)
		ctx, end = watcher.Watch(ctx, unique)
		err = errNoReturn
		defer func() { end(err) }()
	}
	began := time.Now()
	if value, err = work(context.WithValue(ctx, withinStep{}, name)); err != nil {
		return nil, err
	}
	s.noteTime(max(time.Since(began), 1))
	return s.journal.Take(Step{Name: unique, Type: ValueStep, Value: value})
}

func (s *Steps) noteTime(took time.Duration) (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.longest = max(s.longest, took)
	return s.longest
}

// Wait takes a step that may suspend the job.
func (s *Steps) Wait(ctx context.Context, step Step) (value json.RawMessage, err error) {
	if step.Name, value, err = s.next(ctx, step.Name); value != nil || err != nil {
		return value, err
	}
	return s.alone(ctx, func() (json.RawMessage, error) { return s.journal.Take(step) })
}

// alone does what may end the run, once the values that are under way have been stored.
func (s *Steps) alone(ctx context.Context, do func() (json.RawMessage, error)) (json.RawMessage, error) {
	if err := s.acquire(ctx, allShares); err != nil {
		return nil, err
	}
	defer s.working.Release(allShares)
	value, err := do()
	s.over = errors.Is(err, ErrSuspended)
	return value, err
}

func (s *Steps) acquire(ctx context.Context, shares int64) error {
	if err := s.working.Acquire(ctx, shares); err != nil {
		return err
	}
	if s.over {
		s.working.Release(shares)
		return ErrSuspended
	}
	return nil
}
