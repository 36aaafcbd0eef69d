package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// blockFor is how long one blocking read waits before it is sent again.
const blockFor = time.Second

// Class is the size of worker that a job needs.
type Class string

// The classes.
const (
	IO  Class = "io"
	CPU Class = "cpu"
	// remote is the class of a remote kind's jobs, for which no worker is launched.
	remote Class = "remote"
)

// Launch is a new worker that has jobs in its inbox and waits to be invoked.
type Launch struct {
	Worker string
	Class  Class
}

// Forever is the life of a worker that ends only when it is stopped.
const Forever = 3650 * 24 * time.Hour

// Capacity describes the workers that a dispatcher launches. With no Life, it launches none.
type Capacity struct {
	Life              time.Duration
	IOSlots, CPUSlots int
	// Bytes is how much input from the blob store it holds before it takes no further job.
	Bytes int
	// Kinds are those that it runs. None means any.
	Kinds []string
	// Process names the process that all of them share, if they do.
	Process string
	// Deploy tells one deploy's workers from another's. It may be empty.
	Deploy string
}

// longestTimeout leaves a worker a minute to start and to store the outcome.
func (c Capacity) longestTimeout() time.Duration { return c.Life - min(time.Minute, c.Life/2) }

// kindList spells kinds as lua/lib/workers.lua has them.
func kindList(kinds []string) string {
	if len(kinds) == 0 {
		return ""
	}
	return " " + strings.Join(kinds, " ") + " "
}

// Attend says what a dispatcher can launch workers for, and gets back such jobs that another has set aside.
// Call it several times in a lease, and whenever Swept.SideLanes says so.
func (s *Store) Attend(ctx context.Context, capacity Capacity) error {
	_, err := s.run(ctx, attendScript, kindList(capacity.Kinds), capacity.longestTimeout().Milliseconds(), capacity.Process, capacity.Deploy)
	return err
}

// Pop blocks in BLMOVE until a job is ready, and gives "" if none came for a
// while. A full Redis refuses it with ErrFull, but still allows Claim.
func (s *Store) Pop(ctx context.Context) (item string, err error) {
	item, err = store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.BLMove(ctx, s.key("ready"), s.key("processing"), "LEFT", "RIGHT", blockFor).Result()
	})
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return item, err
}

// Claim leases item, if any, and whatever else is ready, and hands them to workers.
// Sent again under the same callID, it names the workers that it launched before.
func (s *Store) Claim(ctx context.Context, callID, item string, capacity Capacity) (claimed int, launches []Launch, err error) {
	answer, err := s.run(ctx, claimScript, callID, item, capacity.Life.Milliseconds(), capacity.IOSlots, capacity.CPUSlots, capacity.Bytes,
		kindList(capacity.Kinds), capacity.longestTimeout().Milliseconds(), s.options.Digest, capacity.Process)
	for i := 1; i < len(answer); i += 2 {
		launches = append(launches, Launch{Worker: answer.text(i), Class: Class(strings.TrimRight(answer.text(i+1), "0123456789"))})
	}
	return answer.number(0), launches, err
}

// AbortLaunch gives up a worker that could not be invoked. Its jobs are dispatched again after wait.
func (s *Store) AbortLaunch(ctx context.Context, worker string, wait time.Duration) error {
	_, err := s.run(ctx, leaveScript, worker, inboxStart, "uninvoked", wait.Milliseconds())
	return err
}

// Uninvoked lists the launched workers that no invocation has joined.
func (s *Store) Uninvoked(ctx context.Context) ([]string, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		var waiting []string
		workers, err := s.redis.Client.ZRange(ctx, s.key("workers"), 0, -1).Result()
		for i := 0; i < len(workers) && err == nil; i++ {
			if err = s.redis.Client.HGet(ctx, s.key("worker:"+workers[i]), "nonce").Err(); errors.Is(err, redis.Nil) {
				waiting, err = append(waiting, workers[i]), nil
			}
		}
		return waiting, err
	})
}

// Swept is what one sweep did and found.
type Swept struct {
	// Reclaimed are the jobs whose leases had expired.
	Reclaimed []string
	// NextIn is when there will be more to do, as far as is known. Zero means now.
	NextIn time.Duration
	// GraceLeft is how long expired leases are still spared, after a time without sweeps.
	GraceLeft time.Duration
	// Superseded says that a newer dispatcher is live.
	Superseded bool
	// There is work for EmptyTrash, for a schedule, for PackStreams, and for RestoreDue.
	TrashDue, ScheduleDue, StreamDue, BundleDue bool
	// SideLanes says that jobs wait which some dispatcher could launch no worker for.
	SideLanes bool
	// Faults are the errors that scripts have got past since the last sweep.
	Faults []Fault
}

// Fault is a script's error. Job is empty unless it came of the work on one job.
type Fault struct{ Job, Text string }

func parseFaults(stored []string) (faults []Fault) {
	for _, entry := range stored {
		name, rest, _ := strings.Cut(entry, " ")
		id, text, _ := strings.Cut(rest, " ")
		if lua := scripts[name]; lua != nil {
			text = strings.TrimSpace(lua.Locate(" " + text))
		}
		faults = append(faults, Fault{id, name + ": " + text})
	}
	return faults
}

// NewDispatcherID makes an id that sorts after those of earlier dispatchers,
// however their clocks differ. Without Redis it goes by this process's clock.
func (s *Store) NewDispatcherID(ctx context.Context) string {
	now, err := s.Now(ctx)
	if err != nil {
		return NewID()
	}
	return ulid.MustNew(ulid.Timestamp(now), rand.Reader).String()
}

// What others give Sweep in place of a dispatcher's id.
const (
	AsReaper = ""
	// AsStandIn is for a standing worker while no dispatcher is live. Any dispatcher supersedes it.
	AsStandIn = "0"
)

// Sweep does a bounded piece of everything that is due: it reclaims leases,
// returns abandoned items, fires timers, expires, and admits. A dispatcher's
// sweep also shows that it is live.
func (s *Store) Sweep(ctx context.Context, dispatcher string) (Swept, error) {
	answer, err := s.run(ctx, sweepScript, dispatcher)
	return Swept{
		Reclaimed: answer.list(0).texts(), NextIn: answer.duration(1), GraceLeft: answer.duration(2),
		Superseded: answer.flag(3), TrashDue: answer.flag(4), ScheduleDue: answer.flag(5), StreamDue: answer.flag(6), BundleDue: answer.flag(7),
		Faults: parseFaults(answer.list(8).texts()), SideLanes: answer.flag(9),
	}, err
}
