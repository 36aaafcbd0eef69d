package ui_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const lambdaRequestID = "8f5c2a1e-6b0d-4c47-9a53-1d7e0b9c4f62"

// seeder gives a Redis a past before any server starts on it. It plays the
// dispatcher and a Lambda worker, through the queue's own scripts.
type seeder struct {
	t      testing.TB
	store  *queue.Store
	access *access.Store
}

func newSeeder(t testing.TB, settings config.Settings, queues ...string) seeder {
	t.Helper()
	options := queue.Options{Lease: settings.Lease}
	for _, name := range queues {
		options.Queues = append(options.Queues, queue.Config{Name: name, Limits: queue.Limits{Concurrency: queue.MaxPerCall}})
	}
	redis := kit.Must(store.Open(store.Options{URL: settings.RedisURL, Namespace: settings.Namespace}))
	t.Cleanup(func() { _ = redis.Close() })
	return seeder{t, queue.New(redis, options), access.New(redis)}
}

// submit stores up to MaxPerCall jobs, each tenant's in turn.
func (s seeder) submit(kind, name string, count int, tenants ...string) (firstID string) {
	s.t.Helper()
	jobs := make([]queue.NewJob, count)
	for i := range jobs {
		jobs[i] = queue.NewJob{
			ID: queue.NewID(), Kind: kind, Queue: name, Tenant: tenants[i%len(tenants)], Input: []byte(`{"order":1042}`),
			Timeout: time.Minute, Deadline: 24 * time.Hour, Keep: 24 * time.Hour, MaxAttempts: 3,
		}
	}
	first, err := s.store.SubmitTogether(s.t.Context(), jobs)
	kit.Check(s.t, err)
	return first.ID
}

// finish runs count jobs that have been submitted, and gives each the outcome.
func (s seeder) finish(count int, outcome queue.Outcome) {
	s.t.Helper()
	ctx := s.t.Context()
	for count > 0 {
		_, err := s.store.Sweep(ctx, queue.NewID())
		kit.Check(s.t, err)
		_, launches, err := s.store.Claim(ctx, queue.NewID(), "", queue.Capacity{Life: time.Hour, IOSlots: queue.MaxPerCall, CPUSlots: 1, Bytes: 1})
		kit.Check(s.t, err)
		for _, launch := range launches {
			worker, err := s.store.Join(ctx, launch.Worker, "nonce", lambdaRequestID, time.Hour)
			kit.Check(s.t, err)
			mail, err := worker.Receive(ctx, "")
			kit.Check(s.t, err)
			_, err = worker.Start(ctx, mail.Cursor, mail.Run)
			kit.Check(s.t, err)
			outcomes := slices.Repeat([]queue.Outcome{outcome}, len(mail.Run))
			for i, ticket := range mail.Run {
				outcomes[i].Ticket = ticket
			}
			_, _, err = worker.Finish(ctx, queue.Closed, outcomes)
			kit.Check(s.t, err, worker.Leave(ctx, mail.Cursor))
			count -= len(outcomes)
		}
	}
}

func (s seeder) run(kind, name string, count int, outcome queue.Outcome, tenants ...string) (firstID string) {
	s.t.Helper()
	if count > 0 {
		firstID = s.submit(kind, name, count, tenants...)
		s.finish(count, outcome)
	}
	return firstID
}

func success(tokens int) queue.Outcome {
	outcome := queue.Outcome{Result: []byte(`{"ok":true}`)}
	if tokens > 0 {
		outcome.Usage = &queue.Usage{Model: "m", PromptTokens: tokens - tokens/4, CompletionTokens: tokens / 4}
	}
	return outcome
}

func failure(code, message string) queue.Outcome {
	return queue.Outcome{Failure: &queue.Failure{Error: job.Error{Code: code, Message: message}, Permanent: true}}
}
