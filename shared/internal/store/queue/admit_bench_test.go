package queue

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// backlogOf gives a queue on a Redis of its own, with 50,000 jobs spread over tenants.
func backlogOf(b *testing.B, tenants int) *rig {
	r := newRig(b, store.Options{URL: kit.StartRedis(b).URL()}, limited(Limits{Concurrency: 20, TenantConcurrency: 5}))
	jobs := make([]NewJob, 50_000)
	for i := range jobs {
		jobs[i] = filled(NewJob{Tenant: strconv.Itoa(i % tenants)})
	}
	for some := range slices.Chunk(jobs, MaxPerCall) {
		_, err := r.SubmitTogether(background, some)
		r.must(err)
	}
	return r
}

// timeFinishes runs jobs one by one. Each finish admits the next tenant's job.
func (r *rig) timeFinishes(rounds int) (took time.Duration) {
	for range rounds {
		started := r.take()
		r.equal(len(started), 20)
		began := time.Now()
		for _, a := range started {
			a.succeed()
		}
		took += time.Since(began)
	}
	return took / time.Duration(rounds*20)
}

func BenchmarkAdmissionAmongTenants(b *testing.B) {
	few, many := backlogOf(b, 10), backlogOf(b, 10_000)
	var amongFew, amongMany []time.Duration
	for b.Loop() {
		for range 25 {
			amongFew, amongMany = append(amongFew, few.timeFinishes(10)), append(amongMany, many.timeFinishes(10))
		}
	}
	median := func(all []time.Duration) float64 {
		return float64(slices.Sorted(slices.Values(all))[len(all)/2].Microseconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(amongFew), "µs/10-tenants")
	b.ReportMetric(median(amongMany), "µs/10k-tenants")
	b.ReportMetric(median(amongMany)/median(amongFew), "ratio")
}
