package metrics_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/metrics"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// rig plays the dispatcher and a worker on the queues a and b, so that a test decides every outcome.
type rig struct {
	t     *testing.T
	store *queue.Store
}

func newRig(t *testing.T, url string) rig {
	t.Helper()
	options := queue.Options{Lease: time.Hour}
	for _, name := range []string{"a", "b"} {
		options.Queues = append(options.Queues, queue.Config{Name: name, Limits: queue.Limits{Concurrency: 4}, CircuitFailures: 5, CircuitWait: time.Hour})
	}
	redis := kit.Must(store.Open(store.Options{URL: url, Namespace: "test"}))
	t.Cleanup(func() { _ = redis.Close() })
	return rig{t, queue.New(redis, options)}
}

func (r rig) submit(name string) string {
	r.t.Helper()
	submitted, err := r.store.Submit(r.t.Context(), queue.NewJob{
		ID: queue.NewID(), Kind: "echo", Queue: name, Tenant: "private-tenant", Input: []byte("1"),
		Timeout: time.Minute, Deadline: time.Hour, Keep: time.Hour, MaxAttempts: 2,
	}, false)
	kit.Check(r.t, err)
	return submitted.ID
}

// run takes a new job through one attempt.
func (r rig) run(name string, outcome queue.Outcome) {
	r.t.Helper()
	ctx := r.t.Context()
	_, err := r.store.Sweep(ctx, queue.NewID())
	kit.Check(r.t, err)
	r.submit(name)
	_, launches, err := r.store.Claim(ctx, queue.NewID(), "", queue.Capacity{Life: time.Hour, IOSlots: 1, CPUSlots: 1, Bytes: 1})
	kit.Check(r.t, err)
	worker, err := r.store.Join(ctx, launches[0].Worker, "nonce", "", time.Hour)
	kit.Check(r.t, err)
	mail, err := worker.Receive(ctx, "")
	kit.Check(r.t, err)
	_, err = worker.Start(ctx, mail.Cursor, mail.Run)
	kit.Check(r.t, err)
	outcome.Ticket = mail.Run[0]
	_, _, err = worker.Finish(ctx, queue.Closed, []queue.Outcome{outcome})
	kit.Check(r.t, err, worker.Leave(ctx, mail.Cursor))
}

// work leaves a with 2 done and 1 failed, and b with 1 done, 1 cancelled, 1 to be retried and an open circuit.
func (r rig) work() {
	r.t.Helper()
	done := queue.Outcome{Result: []byte("1"), Usage: &queue.Usage{Model: "m", PromptTokens: 30, CompletionTokens: 12}}
	r.run("a", done)
	r.run("a", done)
	r.run("a", queue.Outcome{Failure: &queue.Failure{Error: job.Error{Code: "boom"}, Permanent: true}})
	r.run("b", done)
	r.run("b", queue.Outcome{Failure: &queue.Failure{Error: job.Error{Code: "provider_auth"}, Trouble: "misconfigured"}})
	_, err := r.store.Cancel(r.t.Context(), store.AnyTenant, r.submit("b"))
	kit.Check(r.t, err)
}

// report reads WriteEMF's lines as CloudWatch does, and gives the metrics by their dimensions' values.
func (r rig) report() map[string]map[string]float64 {
	r.t.Helper()
	var output bytes.Buffer
	kit.Check(r.t, metrics.WriteEMF(r.t.Context(), &output, r.store, "prod"))
	series := map[string]map[string]float64{}
	for line := range bytes.Lines(output.Bytes()) {
		var members map[string]any
		var event struct {
			AWS struct {
				Timestamp         int64
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name, Unit string }
				}
			} `json:"_aws"`
		}
		kit.Check(r.t, json.Unmarshal(line, &members), json.Unmarshal(line, &event))
		directive := event.AWS.CloudWatchMetrics[0]
		if directive.Namespace != "Sluice" || len(directive.Dimensions) != 1 || time.Since(time.UnixMilli(event.AWS.Timestamp)).Abs() > time.Hour {
			r.t.Fatalf("wrong metadata in %s", line)
		}
		var dimensions []string
		for _, name := range directive.Dimensions[0] {
			dimensions = append(dimensions, name+"="+members[name].(string))
		}
		values := map[string]float64{}
		for _, metric := range directive.Metrics {
			values[metric.Name] = members[metric.Name].(float64)
		}
		series[strings.Join(dimensions, " ")] = values
	}
	return series
}

const (
	deployment = "Deployment=prod"
	queueA     = "Deployment=prod Queue=a"
	queueB     = "Deployment=prod Queue=b"
)

func wantValues(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if found, present := got[name]; !present || found != value {
			t.Errorf("%s is %v (present: %v), want %v", name, found, present, value)
		}
	}
}

func TestEMFGivesEachQueueAndTheirSum(t *testing.T) {
	t.Parallel()
	r := newRig(t, testapp.AnyRedis(t))
	r.work()
	series := r.report()
	wantValues(t, series[queueA], map[string]float64{"Done": 2, "Failed": 1, "Tokens": 84, "Backlog": 0, "CircuitOpen": 0})
	wantValues(t, series[queueB], map[string]float64{"Done": 1, "Cancelled": 1, "Retried": 1, "Backlog": 1, "CircuitOpen": 1})
	wantValues(t, series[deployment], map[string]float64{"Done": 3, "Failed": 1, "Tokens": 126, "Backlog": 1, "CircuitOpen": 1, "ReaperRuns": 1})

	names := slices.Sorted(maps.Keys(series[queueA]))
	want := strings.Fields("Backlog Cancelled CircuitOpen Done Failed OldestWaitSeconds Reclaimed Retried RunSeconds Running Tokens WaitSeconds")
	if !slices.Equal(names, want) || len(series) != 3 {
		t.Errorf("%d lines, and a queue's has %v; want 3, with %v", len(series), names, want)
	}
}

func TestEMFCountsEachEventOnceAcrossProcesses(t *testing.T) {
	t.Parallel()
	url := testapp.AnyRedis(t)
	first, second := newRig(t, url), newRig(t, url)
	first.work()
	first.report()
	first.run("a", queue.Outcome{Result: []byte("1")})
	series := second.report()
	wantValues(t, series[deployment], map[string]float64{"Done": 1, "Failed": 0, "Tokens": 0, "Backlog": 1})
	if mean, present := series[queueB]["RunSeconds"]; present {
		t.Errorf("an idle queue has a mean run of %v", mean)
	}
}

func TestIdleDeploymentWritesOnlyTheMetricsThatTheCostTableCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t, kit.StartRedis(t, "--maxmemory", "100mb").URL())
	r.run("a", queue.Outcome{Result: []byte("1")})
	if series := r.report(); len(series) != 2 || series[queueA]["Done"] != 1 {
		t.Errorf("after a job in one queue, got %v", series)
	}
	idle := r.report()
	if want := fmt.Sprintf("| %d metrics", len(idle[deployment])); len(idle) != 1 || !strings.Contains(kit.Read("docs/guides/deploy.md"), want) {
		t.Errorf("got %v, want the deployment's alone, and %q in docs/guides/deploy.md", idle, want)
	}
}

func TestDispatcherThatNeverRanCountsAsOld(t *testing.T) {
	t.Parallel()
	r := newRig(t, testapp.AnyRedis(t))
	wantValues(t, r.report()[deployment], map[string]float64{"DispatcherAgeSeconds": 86400})
	r.work()
	if age := r.report()[deployment]["DispatcherAgeSeconds"]; age > 600 {
		t.Errorf("the dispatcher has just run, and its age is %v", age)
	}
}

func TestEMFIsStillWrittenWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	server := kit.StartRedis(t, "--maxmemory-policy", "noeviction")
	r := newRig(t, server.URL())
	r.work()
	client := kit.Connect(t, server.URL())
	kit.Check(r.t, client.ConfigSet(t.Context(), "maxmemory", "200kb").Err())
	if got := r.report()[deployment]; got["RedisMemoryPercent"] < 100 || got["Failed"] != 1 {
		t.Errorf("got %v, want over 100%% of memory and the failure", got)
	}
}
