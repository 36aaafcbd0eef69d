package metrics_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/metrics"
)

// scrape reads the metrics with Prometheus's own parser.
func (r rig) scrape() (values map[string]float64, names []string) {
	r.t.Helper()
	text, err := metrics.Prometheus(r.t.Context(), r.store)
	kit.Check(r.t, err)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	kit.Check(r.t, err)
	values = map[string]float64{}
	for name, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		kit.Check(r.t, err)
		if names = append(names, name); family.GetHelp() == "" {
			r.t.Errorf("%s has no help", name)
		}
		for _, sample := range samples {
			if _, twice := values[sample.Metric.String()]; twice {
				r.t.Errorf("%s is given twice", sample.Metric)
			}
			for label := range sample.Metric {
				if label != model.MetricNameLabel && label != "queue" && label != "state" && label != "le" {
					r.t.Errorf("%s has a label whose values may grow without bound", sample.Metric)
				}
			}
			values[sample.Metric.String()] = float64(sample.Value)
		}
	}
	return values, names
}

func TestPrometheusReadsWhatTheQueuesDid(t *testing.T) {
	t.Parallel()
	r := newRig(t, testapp.AnyRedis(t))
	r.work()
	kit.Check(r.t, r.store.Override(t.Context(), "a", new(true), map[string]*int{"concurrency": new(7)}))
	values, _ := r.scrape()
	wantValues(t, values, map[string]float64{
		`sluice_jobs{queue="a", state="done"}`:                     2,
		`sluice_jobs{queue="b", state="queued"}`:                   1,
		`sluice_jobs_finished_total{queue="a", state="failed"}`:    1,
		`sluice_jobs_finished_total{queue="b", state="cancelled"}`: 1,
		`sluice_retries_total{queue="b"}`:                          1,
		`sluice_reclaims_total{queue="a"}`:                         0,
		`sluice_tokens_total{queue="a"}`:                           84,
		`sluice_circuit_open{queue="a"}`:                           0,
		`sluice_circuit_open{queue="b"}`:                           1,
		`sluice_paused{queue="a"}`:                                 1,
		`sluice_slots{queue="a"}`:                                  7,
		`sluice_run_seconds_count{queue="a"}`:                      3,
		`sluice_run_seconds_bucket{le="3600", queue="a"}`:          3,
		`sluice_wait_seconds_bucket{le="+Inf", queue="b"}`:         2,
		`sluice_reaper_age_seconds`:                                86400,
	})
}

func TestHistoryCountsWhatTheQueuesDid(t *testing.T) {
	t.Parallel()
	r := newRig(t, testapp.AnyRedis(t))
	r.work()
	history, err := metrics.ReadHistory(t.Context(), r.store, time.Hour)
	kit.Check(r.t, err)
	a, b := history.Queues[0], history.Queues[1]
	if sum(a.Done) != 2 || sum(a.Failed) != 1 || sum(b.Done) != 1 || b.Queued[59] != 1 || history.StepSeconds != 60 {
		t.Errorf("got %+v", history)
	}
}

func sum(values []int64) (total int64) {
	for _, value := range values {
		total += value
	}
	return total
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	t.Parallel()
	r := newRig(t, kit.StartRedis(t, "--maxmemory", "100mb").URL())
	r.work()
	manual := kit.Read("docs/guides/monitoring.md")
	_, names := r.scrape()
	for name := range r.report()[deployment] {
		names = append(names, name)
	}
	for _, name := range names {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/guides/monitoring.md does not describe %s", name)
		}
	}
}
