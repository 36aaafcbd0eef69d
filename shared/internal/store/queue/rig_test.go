package queue

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

const lease = 15 * time.Second

var (
	background = context.Background()
	capacity   = Capacity{Life: 15 * time.Minute, IOSlots: 100, CPUSlots: 1, Bytes: 10 << 20}
)

// rig plays the four functions' parts on a Store, under a clock that only the test moves.
type rig struct {
	*Store
	t   testing.TB
	now time.Time
	// resend sends every script twice, as a client does after a lost reply.
	resend bool
	// collects is Worker.Collects for those that join.
	collects bool
	// capacity is that of its dispatcher.
	capacity Capacity
	workers  []*rigWorker
	blobs    *rigBlobs
}

type rigWorker struct {
	*Worker
	cursor string
	earned Credit
	// post and received are a standing worker's.
	post     Post
	received Credit
}

// attempt is a job that a worker has started.
type attempt struct {
	*Record
	r      *rig
	worker *rigWorker
	ticket Ticket
}

func limited(limits Limits) Config { return named("q", limits) }

func named(name string, limits Limits) Config {
	limits.Concurrency = cmp.Or(limits.Concurrency, 100)
	return Config{Name: name, Limits: limits, CircuitFailures: 5, CircuitWait: 5 * time.Second}
}

func newRig(t testing.TB, where store.Options, queues ...Config) *rig {
	if len(queues) == 0 {
		queues = []Config{limited(Limits{})}
	}
	where.Namespace = cmp.Or(where.Namespace, NewID())
	conn := kit.Must(store.Open(where))
	blobs := &rigBlobs{Store: blob.NewFolder(t.TempDir(), nil)}
	jobs := New(conn, Options{Lease: lease, Blobs: blobs, Queues: append([]Config{named("webhook", Limits{})}, queues...)})
	t.Cleanup(func() { jobs.Close(); conn.Close() })
	r := &rig{Store: jobs, blobs: blobs, capacity: capacity, t: t, now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)}
	conn.Client.AddHook(r)
	r.sweep()
	return r
}

var (
	// testClock makes a script read the time from after its first argument.
	testClock      = strings.NewReplacer("tonumber(ARGV[1])", "tonumber(string.match(ARGV[1], '^%d+'))", "call('TIME')", "{ 0, string.match(ARGV[1], '%d+$') * 1000 }")
	patchedDigests sync.Map
)

func sha(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}

func (r *rig) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r *rig) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if r.setClock(cmds[0]) && r.resend {
			_ = next(ctx, cmds)
		}
		return next(ctx, cmds)
	}
}

func (r *rig) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if r.setClock(cmd) && r.resend {
			_ = next(ctx, cmd)
		}
		return next(ctx, cmd)
	}
}

func (r *rig) setClock(cmd redis.Cmder) (isScript bool) {
	args := cmd.Args()
	switch cmd.Name() {
	case "evalsha":
		patched, known := patchedDigests.Load(args[1])
		if args[1] = patched; !known {
			args[1] = sha("unknown")
		}
	case "eval":
		source := args[1].(string)
		args[1] = testClock.Replace(source)
		patchedDigests.Store(sha(source), sha(args[1].(string)))
	default:
		return false
	}
	args[4] = fmt.Sprint(args[4], " ", r.now.UnixMilli())
	return true
}

func (r *rig) must(err error) {
	r.t.Helper()
	kit.Check(r.t, err)
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *rig) refused(err error, reason RefusalReason) {
	r.t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Reason != reason {
		r.t.Fatalf("got %v, want the refusal %s", err, reason)
	}
}

// filled gives a job the defaults that it lacks.
func filled(j NewJob) NewJob {
	j.ID, j.Kind, j.Queue, j.Tenant = cmp.Or(j.ID, NewID()), cmp.Or(j.Kind, "echo"), cmp.Or(j.Queue, "q"), cmp.Or(j.Tenant, "default")
	j.Timeout, j.Deadline, j.Keep = cmp.Or(j.Timeout, time.Minute), cmp.Or(j.Deadline, 24*time.Hour), cmp.Or(j.Keep, time.Hour)
	j.MaxAttempts = cmp.Or(j.MaxAttempts, 3)
	if j.Input == nil {
		j.Input = []byte(`{"n":1}`)
	}
	return j
}

func (r *rig) try(j NewJob) (Submitted, error) { return r.Submit(background, filled(j), false) }

func (r *rig) submit(j NewJob) string {
	r.t.Helper()
	submitted, err := r.try(j)
	r.must(err)
	return submitted.ID
}

func (r *rig) submitMany(count int, j NewJob) (ids []string) {
	r.t.Helper()
	for len(ids) < count {
		var some []NewJob
		for len(some) < MaxPerCall && len(ids) < count {
			some = append(some, filled(j))
			ids = append(ids, some[len(some)-1].ID)
		}
		_, err := r.SubmitTogether(background, some)
		r.must(err)
	}
	return ids
}

func (r *rig) get(id string) Record {
	r.t.Helper()
	record, err := r.Get(background, store.AnyTenant, id)
	r.must(err)
	return record
}

// is checks a job's state, followed by its waiting reason or error code if it has one.
func (r *rig) is(id, want string) Record {
	r.t.Helper()
	record := r.get(id)
	got := string(record.State)
	if record.Waiting != nil {
		got += " " + string(record.Waiting.Reason)
	} else if record.Error != nil {
		got += " " + record.Error.Code
	}
	r.equal(got, want)
	return record
}

func (r *rig) status(name string) Status {
	r.t.Helper()
	status, err := r.Queue(background, store.AnyTenant, name)
	r.must(err)
	return status
}

func (r *rig) pause(paused bool) { r.must(r.Override(background, "q", &paused, nil)) }

func (r *rig) sweep() (swept Swept) {
	r.t.Helper()
	for swept.NextIn == 0 {
		var err error
		swept, err = r.Sweep(background, "dispatcher")
		r.must(err)
		if swept.SideLanes {
			r.must(r.Attend(background, r.capacity))
		}
		if swept.StreamDue {
			r.must(r.PackStreams(background))
		}
		if swept.BundleDue {
			r.must(r.RestoreDue(background))
			swept.NextIn = 0
		}
	}
	return swept
}

// pass lets time go by with a dispatcher sweeping, and nobody renewing.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	if d > time.Minute {
		r.now, d = r.now.Add(d-2*lease), 2*lease
	}
	for ; d > 0; d -= lease / 3 {
		r.now = r.now.Add(min(d, lease/3))
		r.sweep()
	}
}

func (r *rig) claim() []Launch {
	r.t.Helper()
	_, launches, err := r.Claim(background, NewID(), "", r.capacity)
	r.must(err)
	return launches
}

func (r *rig) join(launch Launch) *rigWorker {
	r.t.Helper()
	worker, err := r.Join(background, launch.Worker, NewID(), "request", r.capacity.Life)
	r.must(err)
	worker.Collects = r.collects
	r.workers = append(r.workers, &rigWorker{Worker: worker, cursor: inboxStart, earned: worker.Credit})
	return r.workers[len(r.workers)-1]
}

// mail reads a worker's inbox, and does not wait if it is empty.
func (r *rig) mail(s *rigWorker) (all Mail) {
	r.t.Helper()
	for len(r.redis.Client.XRange(background, r.key("inbox:"+s.id), "("+s.cursor, "+").Val()) > 0 {
		mail, err := s.Receive(background, s.cursor)
		r.must(err)
		all.Run, all.Started = append(all.Run, mail.Run...), append(all.Started, mail.Started...)
		all.Stop, s.cursor = append(all.Stop, mail.Stop...), mail.Cursor
	}
	return all
}

func (r *rig) start(s *rigWorker, tickets []Ticket) []attempt {
	r.t.Helper()
	return r.begin(s, s.Start, tickets)
}

func (r *rig) begin(s *rigWorker, how func(context.Context, string, []Ticket) ([]*Record, error), tickets []Ticket) (started []attempt) {
	r.t.Helper()
	if len(tickets) == 0 {
		return nil
	}
	records, err := how(background, s.cursor, tickets)
	r.must(err)
	for i, record := range records {
		if s.received = s.received.After(tickets[i]); record == nil {
			s.earned = s.earned.After(tickets[i])
		} else {
			started = append(started, attempt{Record: record, r: r, worker: s, ticket: tickets[i]})
		}
	}
	return started
}

// take dispatches whatever is ready, and starts it.
func (r *rig) take() (started []attempt) {
	r.t.Helper()
	for _, launch := range r.claim() {
		r.join(launch)
	}
	for _, s := range r.workers {
		mail := r.mail(s)
		started = slices.Concat(started, r.start(s, mail.Run), r.begin(s, s.Collect, mail.Started))
	}
	return started
}

// takeOnly is take where exactly one job must start.
func (r *rig) takeOnly(id string) attempt {
	r.t.Helper()
	started := r.take()
	r.equal(idsOf(started), []string{id})
	return started[0]
}

func (r *rig) takeNone() {
	r.t.Helper()
	r.equal(idsOf(r.take()), []string(nil))
}

// drain runs jobs to success until none starts, and gives them in the order of their start.
func (r *rig) drain() (all []attempt) {
	r.t.Helper()
	for started := r.take(); len(started) > 0; started = r.take() {
		for _, a := range started {
			a.succeed()
		}
		all = append(all, started...)
	}
	return all
}

func idsOf(attempts []attempt) (ids []string) {
	for _, a := range attempts {
		ids = append(ids, a.ID)
	}
	return ids
}

func (a attempt) end(outcome Outcome) (counted bool) {
	a.r.t.Helper()
	outcome.Ticket = a.ticket
	a.worker.earned = a.worker.earned.After(a.ticket)
	answers, _, err := a.worker.Finish(background, a.worker.earned, []Outcome{outcome})
	a.r.must(err)
	return answers[0]
}

func (a attempt) succeed() (counted bool) { return a.end(Outcome{Result: []byte(`"ok"`)}) }

func (a attempt) fail(failure Failure) (counted bool) {
	failure.Error = job.Error{Code: cmp.Or(failure.Code, "boom"), Message: "it broke"}
	return a.end(Outcome{Failure: &failure})
}

func (a attempt) renew() (held bool) {
	a.r.t.Helper()
	if a.worker.id == sharedMark {
		return kit.Must(a.worker.Heartbeat(background, []Beat{{Ticket: a.ticket}}, 0))[0] != Stop
	}
	_, lost, err := a.worker.Renew(background, a.worker.earned, []Ticket{a.ticket})
	a.r.must(err)
	return len(lost) == 0
}

func remoteJob(kind string) NewJob { return NewJob{Kind: kind, Remote: true, Timeout: time.Hour} }

// lease is a remote worker's claim.
func (r *rig) lease(id string, most int, kinds ...string) []Ticket {
	r.t.Helper()
	return kit.Must(r.Take(background, Claim{ID: id, Worker: "box", Kinds: kinds, Room: Credit{most, 1 << 20}}, 0))
}

// claimRemote claims jobs and sends their first heartbeat.
func (r *rig) claimRemote(most int, kinds ...string) (started []attempt) {
	r.t.Helper()
	id, worker := NewID(), &rigWorker{Worker: r.Remote("box")}
	for _, ticket := range r.lease(id, most, kinds...) {
		if kit.Must(worker.Heartbeat(background, []Beat{{Ticket: ticket, Claim: id}}, 0))[0] != Stop {
			started = append(started, attempt{Record: kit.Must(r.Holders(background, []Ticket{ticket}))[0], r: r, worker: worker, ticket: ticket})
		}
	}
	return started
}

// standing starts a standing worker, whose jobs come with take.
func (r *rig) standing(class Class, slots int, kinds ...string) *rigWorker {
	post := Post{Class: class, Process: NewID(), Kinds: kinds, Credit: Credit{slots, capacity.Bytes}}
	s := &rigWorker{Worker: r.Standing(post), cursor: inboxStart, earned: post.Credit, post: post}
	s.Collects, r.workers = r.collects, append(r.workers, s)
	r.stand(s)
	return s
}

func (r *rig) stand(s *rigWorker) {
	r.t.Helper()
	r.must(s.Stand(background, s.post, s.cursor, s.earned, s.received))
}
