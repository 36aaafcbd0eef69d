package queue

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// economyBatch makes one whose loader never falls due.
func (r *rig) economyBatch(loader NewJob) string {
	loader.Queue, loader.LoadsBatch, loader.Spec = LoadersQueue, true, Spec{Economy: true, Delay: job.Duration(24 * time.Hour)}
	return BatchID(r.submit(loader))
}

func economyLine(batch string, line int, j NewJob) NewJob {
	j.ID, j.Tokens, j.Model, j.BatchItems, j.Spec.Economy = LineID(batch, line), modelTokens, "m", 1, true
	return filled(j)
}

func TestLinesGoLiveInTimeForTheirQueuesLimits(t *testing.T) {
	t.Parallel()
	where := store.Options{URL: kit.StartRedis(t).URL()}
	nights := named("q", Limits{Concurrency: 1000})
	nights.Hours = Hours{From: "00:00", To: "06:00", Timezone: "UTC"}
	for name, c := range map[string]struct {
		queue Config
		plan  Plan
		call  time.Duration
		want  string
	}{
		"an hour, and twice the guess": {queue: limited(Limits{Concurrency: 100}), want: "46h0m0s"},
		"twice the measured calls":     {queue: limited(Limits{Concurrency: 100}), call: time.Second, want: "46h54m0s"},
		"a rate":                       {queue: limited(Limits{RequestsPerMinute: 100}), want: "41h0m0s"},
		"a rate of tokens":             {queue: limited(Limits{TokensPerMinute: 10_000}), want: "35h0m0s"},
		"the plan's rate":              {queue: limited(Limits{}), plan: Plan{RequestsPerMinute: 50}, want: "35h0m0s"},
		"a guess takes half at most":   {queue: limited(Limits{Concurrency: 1}), want: "24h0m0s"},
		"a rate may take more":         {queue: limited(Limits{RequestsPerMinute: 10}), want: "10h30m0s"},
		"unless nothing would do":      {queue: limited(Limits{RequestsPerMinute: 5}), want: "24h0m0s"},
		"closed hours":                 {queue: nights, want: "24h0m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, where, c.queue, named(LoadersQueue, Limits{}))
			kit.Must(r.PutPlan(background, "default", c.plan))
			if c.call > 0 {
				r.submitMany(20, NewJob{})
				started := r.take()
				r.pass(c.call)
				for _, a := range started {
					a.succeed()
				}
			}
			batch := r.economyBatch(NewJob{})
			r.must(r.WeighBatch(background, "default", batch, 18_000*200))
			r.must(r.SubmitLines(background, batch, 1, 18_000, []NewJob{economyLine(batch, 1, NewJob{Deadline: 48 * time.Hour})}))
			r.equal(r.is(LineID(batch, 1), "queued provider_batch").Waiting.Until.Sub(r.now).String(), c.want)
		})
	}
}

func TestLinesThatGoLiveKeepToTheBacklogCap(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		batch := r.economyBatch(NewJob{Tenant: "a", LiveAfter: time.Second})
		var lines []NewJob
		for line := range 20 {
			lines = append(lines, economyLine(batch, line+1, NewJob{Tenant: "a"}))
		}
		r.must(r.SubmitLines(background, batch, 1, len(lines), lines))
		r.pass(lease)
		r.is(lines[19].ID, "queued paused")
		r.submit(NewJob{Tenant: "b"})
		r.checkInvariants()
		r.pause(false)
		for range 7 {
			r.drain()
			r.sweep()
		}
		r.equal(kit.Must(r.Batch(background, "a", batch)).Counts, Counts{Done: 20})
	}, limited(Limits{MaxBacklog: 5, TenantBacklog: 3}), named(LoadersQueue, Limits{}))
}

func TestCarrierWeighsOnItsWorkerAsItsLargestLineDoes(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.economyBatch(NewJob{})
		r.must(r.SubmitLines(background, batch, 1, 1, []NewJob{economyLine(batch, 1, NewJob{ReplyBytes: 16 << 20})}))
		r.equal(Credit{}.After(r.take()[0].ticket).Bytes, 40<<20)
	}, limited(Limits{}), named(LoadersQueue, Limits{}))
}

func TestPartKeepsToTheSizeOfAFile(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.economyBatch(NewJob{})
		var lines []NewJob
		for line := range 18 {
			lines = append(lines, economyLine(batch, line+1, NewJob{BlobBytes: 3_900_000}))
		}
		r.must(r.SubmitLines(background, batch, 1, len(lines), lines))
		part, gathered, err := r.Gather(background, kit.Must(r.PartsOf(background, batch))[0].ID, 0.5)
		r.equal([]any{part.Lines, gathered, err}, []any{17, GatheredSealed, nil})
	}, limited(Limits{}), named(LoadersQueue, Limits{}))
}

func TestTenantsFurtherEconomyBatchesWaitToLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Options{URL: kit.StartRedis(t).URL()}, limited(Limits{}), named(LoadersQueue, Limits{}))
	load := func(tenant string, sorts int) (batch string, _ error) {
		batch = r.economyBatch(NewJob{Tenant: tenant})
		for line := range sorts {
			j := economyLine(batch, line+1, NewJob{Tenant: tenant, Deadline: time.Duration(line+1) * time.Hour})
			if err := r.SubmitLines(background, batch, line+1, sorts, []NewJob{j}); err != nil {
				return batch, err
			}
		}
		return batch, nil
	}
	batch := kit.Must(load("a", 101))
	r.is(LineID(batch, 100), "queued provider_batch")
	r.is(LineID(batch, 101), "queued dispatch")
	kit.Must(load("a", 100))
	r.refused(errorOf(load("a", 1)), TenantBacklog)
	kit.Must(load("b", 1))
}

// shipping plays carriers at random, stale and dying ones included, beside all that can befall their lines.
type shipping struct {
	*model
	batchIDs, carriers []string
	// answers counts the answers that each part has been given for each line, and live those of live calls.
	answers map[string]bool
	live    int
}

func (s *shipping) load() {
	batch := s.economyBatch(NewJob{Tenant: "b", MaxCost: pick(s.model, nil, nil, new(100*cent)), LiveAfter: pick(s.model, 0, 20*time.Second)})
	var lines []NewJob
	for line := range pick(s.model, 1, 4, 9) {
		j := NewJob{Tenant: "b", FailIfLost: s.oneIn(6), Deadline: pick(s.model, time.Minute, 10*time.Minute, 10*time.Minute), Keep: 24 * time.Hour}
		lines = append(lines, economyLine(batch, line+1, j))
		s.ids = append(s.ids, lines[line].ID)
	}
	s.must(s.SubmitLines(background, batch, 1, len(lines), lines))
	s.batchIDs = append(s.batchIDs, batch)
	for _, part := range kit.Must(s.PartsOf(background, batch)) {
		s.carriers = append(s.carriers, part.ID)
	}
}

func (s *shipping) carry(id string) {
	var err error
	switch s.random.IntN(9) {
	case 0, 1, 2:
		_, _, err = s.Gather(background, id, 0.5)
	case 3, 4:
		_, err = s.NotePart(background, id, Progress{Sent: true, Accepted: s.oneIn(2)})
	case 5:
		err = s.ClosePart(background, id, pick(s.model,
			Ending{Rest: RestAgain, Crowded: true}, Ending{Rest: RestAgain, PauseMillis: 1000}, Ending{Rest: RestLive}, Ending{Rest: RestLive, Refused: true}, Ending{Rest: RestLost}))
	default:
		open := kit.Must(s.OpenLines(background, id))
		var outcomes []LineOutcome
		for _, line := range open[:min(len(open), 2)] {
			outcome := Outcome{Result: []byte(`"batch"`), Usage: &Usage{Model: "m", PromptTokens: modelTokens}}
			if s.oneIn(3) {
				outcome = Outcome{Failure: &Failure{Error: job.Error{Code: "boom", Message: "it broke"}, Permanent: s.oneIn(2), Unknown: s.oneIn(2)}}
			} else {
				s.answers[fmt.Sprint(id, line)] = true
			}
			outcomes = append(outcomes, LineOutcome{line, outcome})
		}
		err = s.SettleLines(background, id, append(outcomes, outcomes...))
	}
	s.allowed(err)
}

// run has live calls answered, and notes the carriers, which stay at work.
func (s *shipping) run(carriersEnd bool) {
	for _, a := range s.take() {
		if a.Kind != CarrierKind {
			a.end(Outcome{Result: []byte(`"live"`), Usage: &Usage{Model: "m", PromptTokens: modelTokens}})
			s.live++
		} else if s.carriers = append(s.carriers, a.ID); carriersEnd {
			a.fail(Failure{Permanent: true})
		} else {
			a.fail(Failure{Free: true, Wait: time.Minute})
		}
	}
}

func (s *shipping) step() {
	s.resend = s.oneIn(4)
	switch n := s.random.IntN(30); {
	case n < 2 || len(s.carriers) == 0:
		s.load()
	case n < 18:
		s.carry(recent(s.model, s.carriers))
	case n < 22:
		s.run(s.oneIn(8))
	case n == 22:
		s.actOnAny()
	case n == 23:
		s.pause(s.oneIn(3))
	case n == 24:
		batch := recent(s.model, s.batchIDs)
		s.allowed(pick(s.model,
			func() error { return s.DeleteBatch(background, "b", batch) },
			func() error { return errorOf(s.CancelBatch(background, "b", batch)) },
			func() error { return errorOf(s.RetryBatch(background, "b", batch, "", s.now)) },
		)())
	case n == 25:
		s.archiveAll()
	default:
		s.pass(pick(s.model, time.Second, 6*time.Second))
	}
	s.equal(s.redis.Client.LRange(background, s.key("faults"), 0, -1).Val(), []string{})
}

func errorOf[T any](_ T, err error) error { return err }

// audit wants each answer charged once, and a gatherer for each line that waits for one.
func (s *shipping) audit() (unfinished int) {
	s.checkInvariants()
	records := kit.Must(s.GetMany(background, store.AnyTenant, s.ids))
	s.auditMoney(records)
	var estimated int
	for _, row := range kit.Must(s.Usage(background, s.now, []string{"b"})) {
		estimated += int(row.Estimated)
	}
	s.equal(kit.Must(s.Account(background, "b")).SpentToday, money.Amount(len(s.answers)+estimated+2*s.live)*modelTokens*cent/2)
	d := s.dump()
	for name := range d.sets {
		if id, isPool := strings.CutPrefix(name, "pool:"); isPool && !slices.Contains(d.keys, "chores") {
			batch, _, _ := strings.Cut(id, ":")
			pool := kit.Decode[struct{ Gatherer string }](s.t, []byte(s.redis.Client.HGet(background, s.key("pools:"+batch), id).Val()))
			s.equal(s.get(pool.Gatherer).State.Final(), false)
		}
	}
	for _, record := range records {
		if record != nil && record.State == job.Done {
			s.equal(record.ViaBatch, string(record.Result) == `"batch"`)
		} else if record != nil && !record.State.Final() {
			unfinished++
		}
	}
	return unfinished
}

// MODEL_SEEDS asks for a longer search.
func TestRandomCarriersChargeEachAnswerOnceAndStrandNoLine(t *testing.T) {
	t.Parallel()
	where := store.Options{URL: kit.StartRedis(t).URL()}
	for seed := range max(uint64(integer(os.Getenv("MODEL_SEEDS"))), 4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := shipping{answers: map[string]bool{}, model: &model{
				rig: newRig(t, where, limited(Limits{Concurrency: 2, MaxBacklog: int(seed%2) * 3}), named(LoadersQueue, Limits{})), random: rand.New(rand.NewPCG(seed, 1)), deleted: map[string]bool{},
			}}
			s.redis.Client.FlushAll(background)
			s.setPrices(testPrices...)
			kit.Must(s.PutPlan(background, "b", daily(pick[money.Amount](s.model, 1500, 100_000))))
			for i := range 400 {
				if s.step(); i%8 == 0 {
					s.audit()
				}
			}
			s.resend = false
			s.pause(false)
			kit.Must(s.PutPlan(background, "b", Plan{}))
			for round := 0; s.audit() > 0; round++ {
				s.equal(round < 100, true)
				s.run(true)
				s.pass(2 * time.Second)
			}
			s.checkMemoryReturns()
		})
	}
}
