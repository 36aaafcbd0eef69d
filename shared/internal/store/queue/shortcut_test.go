package queue

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// submitPile sends jobs in one call, and gives what their callers see. short says that the shortcut stored them.
func (r *rig) submitPile(jobs []NewJob, mayShortcut bool) (seen []string, short bool) {
	var args []any
	var pile []*pendingSubmit
	for i, j := range jobs {
		pile = append(pile, &pendingSubmit{args: j.arguments(true), job: j, wantRecord: true})
		args = append(args, pile[i].args...)
	}
	var options submitOptions
	if mayShortcut {
		options = shortcutFor(pile)
	}
	answer, err := r.send(background, options, args)
	r.must(err)
	for i, pending := range pile {
		submitted, err := pending.parse(answer, i)
		// No caller sees a bundle's number, which goes by the order of parallel moves.
		if bundle, archived := errors.AsType[inBundle](err); archived {
			r.must(r.restore(background, string(bundle)))
			return r.submitPile(jobs, mayShortcut)
		}
		submitted.WakeDispatcher = answer.flag(0)
		seen = append(seen, fmt.Sprint(string(kit.Encode(submitted)), err))
	}
	return seen, answer.text(1) != ""
}

// whatJobsMake is all that a submit writes, as sorted lines.
func (r *rig) whatJobsMake() (lines []string) {
	d := r.dump()
	note := func(name string, value any) {
		if kind, _, _ := strings.Cut(name, ":"); slices.Contains([]string{"job", "request", "dedupe", "jobs", "turns", "parked", "timers", "tenants", "ready"}, kind) {
			lines = append(lines, fmt.Sprint(name, " ", value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.texts)) {
		// JSON has no set order, and workers have random names.
		text := d.texts[name]
		if parts := strings.SplitN(text, "\n", 3); strings.HasPrefix(name, "job:") && parts[2] != "" {
			text = fmt.Sprint(parts[:2], kit.Decode[any](r.t, []byte(parts[2])))
		}
		for _, worker := range r.workers {
			text = strings.ReplaceAll(text, worker.id, "a worker")
		}
		note(name, text)
	}
	for _, name := range slices.Sorted(maps.Keys(d.sets)) {
		note(name, d.sets[name])
	}
	note("ready", d.lists["ready"])
	return append(lines, fmt.Sprint(len(d.keys), " keys, up to ", r.redis.Client.HGet(background, r.key("meta"), "seq").Val()))
}

func randomPlainJobs(random *rand.Rand, name string) (jobs []NewJob) {
	m := &model{random: random}
	j := NewJob{
		Tenant: pick(m, "a", "한글 & | co"), Priority: pick(m, job.High, job.Normal, job.Low), Deadline: pick(m, time.Minute, time.Hour),
		FailIfLost: m.oneIn(4), OwnKeep: m.oneIn(4), Tokens: pick(m, 0, 50), Trace: pick(m, "", "trace"), Input: bulky,
	}
	j.Traced = j.Trace != "" && m.oneIn(3)
	if m.oneIn(3) {
		j.Dedupe = Dedupe{Key: fmt.Sprint(random.IntN(8)), Fingerprint: pick(m, "same", "same", "other"), Mode: pick(m, Join, Join, Join, Replace)}
	}
	for i := range pick(m, 1, 1, 1, 3) {
		j.ID = fmt.Sprint(name, "x", i)
		jobs = append(jobs, filled(j))
	}
	return jobs
}

func TestTheShortcutStoresAndAnswersAsTheLongWayDoes(t *testing.T) {
	t.Parallel()
	kit.Slow(t)
	options, taken := store.Options{URL: kit.StartRedis(t).URL()}, 0
	for seed := range uint64(12) {
		queue := limited([]Limits{{Concurrency: 3}, {Concurrency: 30}, {Concurrency: 8}, {Concurrency: 8, TenantConcurrency: 2}}[seed%4])
		long, short := newRig(t, options, queue), newRig(t, options, queue)
		random := rand.New(rand.NewPCG(seed, 0))
		for step := range 60 {
			var act func(r *rig)
			switch random.IntN(10) {
			case 0:
				act = func(r *rig) {
					if r.drain(); seed%3 == 0 {
						r.archiveAll()
					}
				}
			case 1:
				act = func(r *rig) { r.sweep() }
			case 2: // The dispatcher is gone.
				act = func(r *rig) { r.now = r.now.Add(lease / 4) }
			case 3:
				paused := random.IntN(3) == 0
				act = func(r *rig) { r.pause(paused) }
			default:
				// Now and then, a call comes again.
				jobs := randomPlainJobs(random, fmt.Sprint("j", step-random.IntN(8)/7))
				want, _ := long.submitPile(jobs, false)
				got, wasShort := short.submitPile(jobs, true)
				if short.equal(got, want); wasShort {
					taken++
				}
				act = func(*rig) {}
			}
			act(long)
			act(short)
			got, want := short.whatJobsMake(), long.whatJobsMake()
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("seed %d, step %d: the shortcut stored\n%s\nand the long way\n%s", seed, step, got[i], want[i])
				}
			}
		}
	}
	if taken < 100 {
		t.Errorf("only %d calls took the shortcut", taken)
	}
}
