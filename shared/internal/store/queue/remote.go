package queue

import (
	"context"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// Claim is a remote worker's request for jobs.
type Claim struct {
	// ID is the same when the claim is sent again, which then gets the jobs that it got before.
	ID string
	// Worker is its process's name.
	Worker string
	Kinds  []string
	// Room is the most jobs, up to MaxPerCall, and the bytes of large inputs after which it takes no further one.
	Room Credit
}

// Take leases jobs for a claim. If there are none, it waits up to patience for the first.
// They stay queued until their first Heartbeat.
func (s *Store) Take(ctx context.Context, claim Claim, patience time.Duration) ([]Ticket, error) {
	id, giveUp := sharedMark+claim.ID, time.Now().Add(patience)
	var delivered <-chan struct{}
	for waited := false; ; waited = true {
		// Even for a caller who has left, the claim must be closed.
		mayWait := time.Now().Before(giveUp) && ctx.Err() == nil
		answer, err := s.run(context.WithoutCancel(ctx), takeScript, id, claim.Worker, kindList(claim.Kinds), claim.Room.Jobs, claim.Room.Bytes, mayWait, waited)
		if !answer.flag(0) {
			return answer.tickets(1), err
		}
		if delivered == nil {
			var unwatch func()
			delivered, unwatch = s.watches.add(s.redis.Client, []string{s.key("inbox:" + id)})
			defer unwatch()
		}
		select {
		case <-delivered:
		case <-time.After(min(time.Until(giveUp), s.Lease()/3)):
		case <-ctx.Done():
		}
	}
}

// GiveBack undoes Take for some tickets.
func (s *Store) GiveBack(ctx context.Context, tickets []Ticket) error {
	_, err := s.run(ctx, giveBackScript, withAll(nil, tickets)...)
	return err
}

// Holders reads the jobs of up to MaxPerCall tickets. One whose ticket is over is nil.
func (s *Store) Holders(ctx context.Context, tickets []Ticket) ([]*Record, error) {
	parts, err := store.Command(ctx, s.redis, func(ctx context.Context) (reply, error) {
		return s.redis.Client.MGet(ctx, s.partKeys(tickets, "job:", "request:")...).Result()
	})
	records := make([]*Record, len(tickets))
	for i, ticket := range tickets {
		record := stored{id: ticket.JobID(), state: parts.text(i), request: parts.text(len(tickets) + i)}.parse()
		if record.ticket == ticket && (record.State == job.Queued || record.State == job.Running) {
			records[i] = &record
		}
	}
	return records, err
}

// Remote is the remote worker of that name, for Heartbeat, Report and Finish.
func (s *Store) Remote(name string) *Worker { return s.newWorker(sharedMark, name, Credit{}) }

// Beat is a sign of life for one attempt.
type Beat struct {
	Ticket Ticket
	// Claim is the id of the one that got the ticket.
	Claim string
	// DeltaBytes is the size of a delta that is to be reported, or zero.
	DeltaBytes int
}

// Stop is Heartbeat's answer for an attempt that is no longer its worker's.
const Stop = -1

// Heartbeat starts or renews up to MaxPerCall remote attempts. For each it gives Stop, or the
// number for its delta. That is zero if it has none, or has streamed more than mostStreamed bytes.
func (w *Worker) Heartbeat(ctx context.Context, beats []Beat, mostStreamed int) ([]int, error) {
	args := []any{w.owner, mostStreamed}
	for _, beat := range beats {
		args = append(args, beat.Ticket, sharedMark+beat.Claim, beat.DeltaBytes)
	}
	answer, err := w.store.run(ctx, heartbeatScript, args...)
	numbers := make([]int, len(answer))
	for i := range answer {
		numbers[i] = answer.number(i)
	}
	return numbers, err
}

// ReserveForRemote is ReserveForAttempt for a caller who may be stale: it gives ErrNotFound once the ticket is over.
// folder lies in jobFolder. file, unless empty, becomes the Record's SavedFile.
func (s *Store) ReserveForRemote(ctx context.Context, holder *Record, jobFolder, folder, file string) error {
	answer, err := s.run(ctx, saveScript, holder.ticket, jobFolder, folder, attemptReservation(holder).Milliseconds(), file)
	if err == nil && !answer.flag(0) {
		return store.ErrNotFound
	}
	return err
}
