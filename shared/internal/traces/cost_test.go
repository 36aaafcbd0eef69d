package traces_test

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakecollector"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/traces"
	"github.com/sluiceq/sluice/shared/job"
)

func TestWithTracingOffAJobsPathAllocatesNothing(t *testing.T) {
	var off *traces.Tracer
	ctx, jobs, record := context.Background(), []queue.NewJob{{}, {}}, &queue.Record{}
	if allocations := testing.AllocsPerRun(100, func() {
		off.Send(ctx, jobs[0]).End(queue.Submitted{}, nil)
		off.SendAll(ctx, jobs).End(queue.Submitted{}, nil)
		_, end := traces.Step(off.Within(ctx, record, "ticket"), "name", "value", 0)
		end(nil)
		off.Ended(record, "ticket", nil, time.Time{})
		off.Records(sampled)
	}); allocations != 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

// BenchmarkTracing gives the time for jobs that do nothing, from submit to end, as a ratio to that with tracing off.
// Every job is sampled. The setups take turns, and each figure is the median of the rounds' ratios.
func BenchmarkTracing(b *testing.B) {
	const jobs, submitters = 10_000, 50
	slog.SetDefault(slog.New(slog.DiscardHandler))
	b.Setenv("OTEL_BSP_SCHEDULE_DELAY", "")
	hung := fakecollector.Start(b)
	hung.Break(fakecollector.Hang)
	gone := kit.HoldPort(b)
	collectors := map[string]string{
		"on": kit.Serve(b, func(http.ResponseWriter, *http.Request) {}), "hung": hung.URL + "/v1/traces", "dead": "http://" + gone.Addr,
	}
	round := func(collector string) float64 {
		var left, submitting sync.WaitGroup
		settings := testapp.Settings(b)
		settings.Traces.URL = collector
		server := testapp.Start(b, settings, job.Kind[int, int]{Name: "nothing", Run: func(context.Context, job.Run, int) (int, error) {
			left.Done()
			return 0, nil
		}})
		defer server.Stop()
		left.Add(jobs)
		began := time.Now()
		for range submitters {
			submitting.Go(func() {
				for range jobs / submitters {
					kit.Must(server.App.Submit(context.Background(), job.Request{Kind: "nothing", Input: []byte("1")}))
				}
			})
		}
		submitting.Wait()
		left.Wait()
		return time.Since(began).Seconds()
	}
	ratios := map[string][]float64{}
	var off float64
	for b.Loop() {
		off = round("")
		for name, collector := range collectors {
			ratios[name] = append(ratios[name], round(collector)/off)
		}
	}
	for name, all := range ratios {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], name+"/off")
	}
	b.ReportMetric(jobs/off, "jobs/s-off")
	b.ReportMetric(0, "ns/op")
}
