package queue

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// model plays all functions at random, crashes and stale messages included, and
// keeps its own account of what may become of each job.
type model struct {
	*rig
	random *rand.Rand
	ids    []string
	// attempts are all that ever started. Any of them may speak at any time.
	attempts []attempt
	launches []Launch
	stands   []*rigWorker
	// latest is the one attempt of each job that may still count.
	latest map[string]Ticket
	// final is the state and result of each job that has been seen to end.
	final   map[string]string
	deleted map[string]bool
	// answered holds the remote attempts whose outcome has counted.
	answered map[Ticket]bool
	batches  []*modelBatch
	// ticks holds the times for which the schedule has made a job.
	ticks map[time.Time]bool
	// billed counts each job's failed calls that may have been billed, since it was last retried.
	billed map[string]int
	// parents has each child's, and values each finished step's by its job and name.
	parents, values map[string]string
	signals         int
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

// recent favours the end of a list, where the unfinished things are.
func recent[T any](m *model, all []T) T {
	return pick(m, all[max(0, len(all)-pick(m, 3, 10, 100)):]...)
}

func (m *model) submitAny() {
	if m.oneIn(5) {
		m.ids = append(m.ids, m.submit(NewJob{Tenant: pick(m, "a", "b"), Keep: 24 * time.Hour}))
		return
	}
	j := NewJob{Tokens: pick(m, 0, modelTokens, 500), Model: "m", MaxCost: m.anyMaxCost()}
	if m.oneIn(4) {
		j.Route = routed(pick(m, 0, 10*time.Second)).Route
	}
	j.Tenant, j.Priority, j.CPUBound = pick(m, "a", "b", "c"), pick(m, job.High, job.Normal, job.Low), m.oneIn(5)
	if sort := m.random.IntN(6); sort == 0 {
		j.Kind, j.Remote, j.Route, j.Tokens = pick(m, "q.a", "q.b"), true, nil, 0
	} else if sort == 1 {
		j.Timeout = time.Hour
	}
	j.Trace, j.Traced = "trace", len(m.ids)%3 > 0
	j.FailIfLost, j.Deadline, j.MaxAttempts = m.oneIn(4), pick(m, 20*time.Second, time.Hour, time.Hour), pick(m, 1, 3)
	j.Spec.OrderKey, j.Spec.Delay = pick(m, "", "", "k"), job.Duration(pick(m, 0, 0, 3*time.Second))
	j.Dedupe.Key, j.CallbackURL, j.Keep = pick(m, "", "", "", j.Tenant), pick(m, "", "", "https://example.com/"), 24*time.Hour
	if m.oneIn(2) {
		j.Input = bulky
	}
	if len(m.ids) > 0 && m.oneIn(3) {
		j.After = slices.Compact([]string{recent(m, m.ids), recent(m, m.ids)})
		if !j.Remote && m.oneIn(3) {
			j.Kind = GraphKind
		}
	} else if len(m.batches) > 0 && m.oneIn(4) {
		batch := recent(m, m.batches)
		j.After, j.Tenant, j.Spec.OrderKey = []string{batch.id}, batch.tenant, "k"
	}
	if submitted, err := m.try(j); m.allowed(err) && !submitted.Repeated {
		m.ids = append(m.ids, submitted.ID)
	}
}

// allowed tells a refusal, which random calls often earn, from success. Anything else is a fault.
func (m *model) allowed(err error) bool {
	if _, refusal := errors.AsType[*Refusal](err); !refusal && !errors.Is(err, store.ErrNotFound) {
		m.must(err)
	}
	return err == nil
}

func (m *model) invokeAny() {
	if len(m.launches) == 0 {
		return
	}
	worker, err := m.Join(background, recent(m, m.launches).Worker, NewID(), "", capacity.Life)
	if m.allowed(err) {
		worker.Collects = m.collects
		m.workers = append(m.workers, &rigWorker{Worker: worker, cursor: inboxStart, earned: worker.Credit})
	}
}

func (m *model) note(started []attempt) {
	for _, a := range started {
		if slices.ContainsFunc(m.attempts, func(earlier attempt) bool { return earlier.ticket == a.ticket }) {
			m.t.Fatalf("%s started twice", a.ticket)
		}
		for _, id := range a.After {
			if parent, err := m.Get(background, store.AnyTenant, id); err == nil && parent.State != job.Done {
				m.t.Fatalf("%s started while its parent was %s", a.ID, parent.State)
			}
		}
		m.attempts, m.latest[a.ID] = append(m.attempts, a), a.ticket
	}
}

func (m *model) endAny() {
	if len(m.attempts) == 0 {
		return
	}
	a := recent(m, m.attempts)
	outcome := Outcome{Result: []byte(strconv.Quote(string(a.ticket))), Usage: &Usage{Model: cmp.Or(a.Model, "m"), PromptTokens: modelTokens}}
	if a.Money.Reserved == 0 || a.StepCount > 0 { // It is no call to a model.
		outcome.Usage.Model = "unpriced"
	}
	if m.oneIn(2) {
		failure := pick(m, Failure{}, Failure{Permanent: true}, Failure{Unknown: true}, Failure{Free: true}, down, down,
			Failure{Trouble: "throttled", Wait: time.Second}, Failure{Trouble: "unusable"}, Failure{Trouble: "misconfigured"})
		failure.Code = "boom"
		if outcome.Failure = &failure; failure.Free || m.oneIn(2) {
			outcome.Usage = nil
		}
	}
	counted := a.end(outcome)
	if m.answered[a.ticket] {
		return // A remote worker gets its first answer again, and the audit sees that nothing has changed.
	}
	m.answered[a.ticket] = counted && a.worker.id == sharedMark
	if counted && m.latest[a.ID] != a.ticket {
		m.t.Fatalf("the stale attempt %s counted", a.ticket)
	}
	// A dependant or a line may be retried unseen, and a route has attempts for each step.
	if counted && outcome.Failure != nil && outcome.Usage != nil && len(a.After)+len(a.Route) == 0 && a.Batch+a.Parent == "" && m.get(a.ID).State != job.Done {
		if m.billed[a.ID]++; m.billed[a.ID] > a.MaxAttempts {
			m.t.Fatalf("%s was billed %d times", a.ID, m.billed[a.ID])
		}
	}
}

func (m *model) actOnAny() {
	if len(m.ids) == 0 {
		return
	}
	switch id := recent(m, m.ids); m.random.IntN(4) {
	case 0:
		_, err := m.Cancel(background, store.AnyTenant, id)
		m.allowed(err)
	case 1:
		m.allowed(m.Delete(background, store.AnyTenant, id))
		m.deleted[id] = true
	default:
		if _, err := m.Retry(background, store.AnyTenant, id); m.allowed(err) {
			delete(m.final, id)
			delete(m.billed, id)
		}
	}
}

// standAll has a standing worker of each class show a sign of life.
func (m *model) standAll() {
	if m.stands == nil {
		m.stands = []*rigWorker{m.standing(IO, 2), m.standing(CPU, 1)}
	}
	for _, s := range m.stands {
		m.stand(s)
	}
}

func (m *model) step() {
	m.resend, m.collects = m.oneIn(4), !m.oneIn(4)
	switch m.random.IntN(38) {
	case 37:
		m.planAny()
	case 31, 32, 33, 34, 35:
		m.stepAny()
	case 36:
		m.signalAny()
	case 0, 1, 2, 3:
		m.submitAny()
	case 4: // A dispatcher dies between its pop and its claim.
		m.redis.Client.LMove(background, m.key("ready"), m.key("processing"), "LEFT", "RIGHT")
	case 5:
		m.launches = append(m.launches, m.claim()...)
	case 6:
		m.invokeAny()
	case 7, 8, 9:
		m.note(m.take())
	case 10, 11, 12, 13:
		m.endAny()
	case 14:
		if len(m.attempts) > 0 {
			recent(m, m.attempts).renew()
		}
	case 15:
		m.actOnAny()
	case 16:
		if len(m.workers) > 0 && m.oneIn(2) {
			s := recent(m, m.workers)
			m.must(s.Leave(background, s.cursor))
		} else {
			m.pause(m.oneIn(4))
		}
	case 21, 22, 23:
		m.loadAny()
	case 24:
		m.actOnAnyBatch()
	case 25:
		m.tickAny()
	case 26, 27:
		m.note(m.claimRemote(pick(m, 1, 3), pick(m, []string{"q.a"}, []string{"q.a", "q.b"})...))
	case 28: // Its reply is lost, or it waits.
		_, err := m.run(background, takeScript, sharedMark+pick(m, "x", "y", NewID()), "box", " q.a q.b ", 2, 1<<20, m.oneIn(2), false)
		m.must(err)
	case 29:
		m.standAll()
	case 30: // Another dispatcher takes over.
		m.capacity.Life, m.capacity.Process = pick(m, capacity.Life, capacity.Life, Forever), pick(m, "", "serve")
	case 18:
		m.archiveAll()
	case 17: // Nobody sweeps for a while.
		m.now = m.now.Add(pick(m, time.Second, time.Second, 10*time.Second))
	default:
		m.pass(pick(m, 100*time.Millisecond, time.Second, 6*time.Second))
	}
}

// audit wants every job accounted for, with one outcome, which is that of its last attempt.
func (m *model) audit() (unfinished int) {
	m.checkInvariants()
	records, err := m.GetMany(background, store.AnyTenant, m.ids)
	m.must(err)
	m.auditMoney(records)
	ordered, listed := map[string]bool{}, map[string]job.State{}
	counts := m.checkListsAgreeWithCounts(func(record Record) { listed[record.ID] = record.State })
	m.equal(len(listed), counts)
	for i, record := range records {
		id := m.ids[i]
		if record == nil || m.deleted[id] {
			m.equal(record == nil && m.isErased(id), true)
			continue
		}
		m.auditSteps(*record)
		m.equal(listed[id], record.State)
		if record.State == job.Running && record.OrderKey != "" {
			m.equal(ordered[record.Tenant+record.OrderKey], false)
			ordered[record.Tenant+record.OrderKey] = true
		}
		if record.State == job.Done {
			m.equal(string(record.Result), strconv.Quote(string(m.latest[id])))
		}
		outcome := string(record.State) + string(record.Result)
		// A dependant that ended with its parent comes back when that is retried.
		if earlier, ended := m.final[id]; ended {
			m.equal(outcome, earlier)
		} else if record.State == job.Done || record.State.Final() && len(record.After) == 0 && record.Batch+record.Parent == "" {
			m.final[id] = outcome
		} else if !record.State.Final() {
			unfinished++
		}
	}
	return unfinished + m.auditBatches(listed)
}

// heal runs everything, well within the long deadlines, so that none can hide a stuck job.
func (m *model) heal() {
	m.resend = false
	m.pause(false)
	for _, tenant := range []string{"a", "b"} {
		kit.Must(m.PutPlan(background, tenant, Plan{}))
	}
	m.finishLoading()
	for round := 0; m.audit() > 0; round++ {
		if round == 150 {
			m.t.Fatalf("%d jobs are stuck", m.audit())
		}
		// New ones, since the old may be full of attempts that never end.
		m.stands = nil
		m.standAll()
		started := append(m.take(), m.claimRemote(10, "q.a", "q.b")...)
		m.note(started)
		for _, a := range started {
			a.end(Outcome{Result: []byte(strconv.Quote(string(a.ticket)))})
		}
		m.pass(5 * time.Second)
	}
}

// MODEL_SEEDS asks for a longer search.
func TestRandomHistoriesLoseNothingAndEndEachJobOnce(t *testing.T) {
	t.Parallel()
	options := store.Options{URL: kit.StartRedis(t).URL()}
	for seed := range max(uint64(integer(os.Getenv("MODEL_SEEDS"))), 10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			limits := Limits{Concurrency: 4}
			if seed%2 == 1 {
				limits.TenantConcurrency, limits.RequestsPerMinute, limits.TokensPerMinute = 2, 120, 30000
			}
			m := &model{
				rig:    newRig(t, options, limited(limits), named("spare", Limits{Concurrency: 2}), named(LoadersQueue, Limits{})),
				random: rand.New(rand.NewPCG(seed, 0)),
				latest: map[string]Ticket{}, final: map[string]string{}, deleted: map[string]bool{},
				ticks: map[time.Time]bool{}, billed: map[string]int{}, answered: map[Ticket]bool{},
				parents: map[string]string{}, values: map[string]string{},
			}
			m.redis.Client.FlushAll(background)
			m.setPrices(testPrices...)
			kit.Must(m.PutPlan(background, "b", daily(pick[money.Amount](m, 600, 1500))))
			for i := range 600 {
				if m.step(); i%8 == 0 {
					m.audit()
				}
			}
			m.heal()
			m.allowed(m.DeleteSchedule(background, modelSchedule))
			m.checkSpans()
			m.checkMemoryReturns()
		})
	}
}
