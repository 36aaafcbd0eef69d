package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// stepsPerScan keeps each read of a job's steps short.
const stepsPerScan = 500

// Step is one of a job's durable steps, as lua/lib/steps.lua stores it.
type Step struct {
	job.StepRecord
	// Value is nil where it is null, where Blob has it, and for a call.
	Value json.RawMessage
	Blob  string
	// Many says that a call's value is a list.
	Many bool
	// BeforeRetry says that its job has been retried since it finished.
	BeforeRetry bool

	number, round int
}

func parseStep(text, value string) Step {
	var stored struct {
		Name, Type, Signal, Children, Blob string
		Number, Round                      int
		Started, Ends, Finished            int64
		Many                               bool
	}
	readLine(text, &stored)
	return Step{
		StepRecord: job.StepRecord{
			Name: stored.Name, Type: stored.Type, Signal: stored.Signal, Children: strings.Fields(stored.Children),
			StartedAt: timeAt(stored.Started), FinishedAt: timeAt(stored.Finished), Until: timeAt(stored.Ends),
		},
		Value: rawJSON(value), Blob: stored.Blob, Many: stored.Many, number: stored.Number, round: stored.Round,
	}
}

// Steps gives a job's steps in order. It leaves out any that cannot be read.
func (s *Store) Steps(ctx context.Context, of Record, withValues bool) (steps []Step, err error) {
	if of.StepCount == 0 {
		return nil, nil
	}
	var pairs []string
	switch {
	case of.archivedSteps != "":
		readLine(of.archivedSteps, &pairs)
	case withValues:
		pairs, err = s.scanSteps(ctx, of.ID, "[=v]*")
	default:
		pairs, err = s.scanSteps(ctx, of.ID, "=*")
	}
	fields := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		fields[pair[0]] = pair[1]
	}
	for field, text := range fields {
		if name, isStep := strings.CutPrefix(field, "="); isStep {
			if step := parseStep(text, fields["v"+name]); step.Name == name {
				step.BeforeRetry = step.round != of.round
				steps = append(steps, step)
			}
		}
	}
	slices.SortFunc(steps, func(a, b Step) int { return a.number - b.number })
	return steps, err
}

func (s *Store) scanSteps(ctx context.Context, id, pattern string) (pairs []string, err error) {
	for cursor, first := uint64(0), true; err == nil && (first || cursor != 0); first = false {
		var some []string
		some, err = store.Command(ctx, s.redis, func(ctx context.Context) (some []string, err error) {
			some, cursor, err = s.redis.Client.HScan(ctx, s.key("steps:"+id), cursor, pattern, stepsPerScan).Result()
			return some, err
		})
		pairs = append(pairs, some...)
	}
	return pairs, err
}

func (s *Store) stepsForArchive(ctx context.Context, id string) (string, error) {
	pairs, err := s.scanSteps(ctx, id, "*")
	if len(pairs) == 0 {
		return "", err
	}
	return writeLine(pairs), err
}

// NewStep is one for a running job to take.
type NewStep struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Signal string `json:"signal,omitempty"`
	// Wait is a sleep's length or a signal's timeout.
	Wait *time.Duration `json:"-"`
	// Value is JSON on one line, or nil where Blob has it. Bytes is the size of either.
	Value json.RawMessage `json:"-"`
	Blob  string          `json:"blob,omitempty"`
	Bytes int             `json:"bytes"`
	// Children have their parent's tenant. Asked has a digest of each one's request, by which a retry finds it again.
	Children []NewJob `json:"-"`
	Asked    []string `json:"-"`
	Many     bool     `json:"many,omitempty"`
	// File is the key of one that the attempt has saved, in a reserved folder of its own.
	File string `json:"file,omitempty"`
	// Folder and Reserved are as in NewJob.
	Folder   string `json:"folder,omitempty"`
	Reserved string `json:"reserved,omitempty"`
	// PutOff, unless it is zero, has the job come back after that long in place of taking the step.
	PutOff time.Duration `json:"-"`
}

// TakeStep gives the finished step, or nil if the job is suspended and the ticket is over. A ticket that
// asks again gets its first answer. The errors include a *Refusal, and store.ErrNotFound for a stale ticket.
func (w *Worker) TakeStep(ctx context.Context, ticket Ticket, step NewStep) (*Step, error) {
	asked := struct {
		NewStep
		Wait   *int64 `json:"wait,omitempty"`
		Asked  string `json:"asked,omitempty"`
		PutOff int64  `json:"put_off,omitempty"`
	}{NewStep: step, Asked: strings.Join(step.Asked, " "), PutOff: ceilMillis(step.PutOff)}
	if step.Wait != nil {
		asked.Wait = new(ceilMillis(*step.Wait))
	}
	args := []any{w.owner, ticket, writeLine(asked), string(step.Value)}
	for _, child := range step.Children {
		args = append(args, child.arguments(false)...)
	}
	w.store.memory.expect(args)
	return restoring(ctx, w.store, func() (*Step, error) {
		answer, err := w.store.run(ctx, stepScript, args...)
		if err = cmp.Or(err, statusError(answer, answer.number(2)-1)); err != nil || answer.text(0) != "done" {
			return nil, err
		}
		return new(parseStep(answer.list(1).text(0), answer.list(1).text(1))), nil
	})
}

// Signal gives a job a payload, which is JSON on one line. Under the same name and key it counts once.
func (s *Store) Signal(ctx context.Context, tenant, id, name, key string, payload json.RawMessage) (Record, error) {
	args := []any{store.Escape(tenant), id, name, `{"payload":` + string(payload) + "}", Digest(name, cmp.Or(key, NewID())), Digest(string(payload))}
	args = append(args, s.roomForSignals(ctx))
	s.memory.expect(args)
	return restoring(ctx, s, func() (Record, error) {
		answer, err := s.run(ctx, signalScript, args...)
		return parseView(answer.list(2)), cmp.Or(err, statusError(answer, 0))
	})
}
