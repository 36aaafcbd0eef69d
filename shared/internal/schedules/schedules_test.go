package schedules_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/echo"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/reap"
	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	echoJob = `"job":{"kind":"echo","input":1}`
	// rarely never ticks by itself during a test: it is the 29th of February.
	rarely = `"cron":"0 0 29 2 *"`
)

type schedule struct {
	Name, Timezone string
	NextAt         time.Time `json:"next_at"`
	LastAt         time.Time `json:"last_at"`
	LastID         string    `json:"last_id"`
	LastError      string    `json:"last_error"`
}

func put(c kit.Client, name, fields string) (stored schedule) {
	c.T.Helper()
	c.Do(http.MethodPut, "/v1/schedules/"+name, "{"+fields+"}").Want(http.StatusOK).Into(&stored)
	return stored
}

func get(c kit.Client, name string) (found schedule) {
	c.T.Helper()
	c.Do(http.MethodGet, "/v1/schedules/"+name, nil).Want(http.StatusOK).Into(&found)
	return found
}

func echoes(c kit.Client) []job.Job {
	c.T.Helper()
	var page struct{ Jobs []job.Job }
	c.Do(http.MethodGet, "/v1/jobs?queue=echo", nil).Want(http.StatusOK).Into(&page)
	return page.Jobs
}

// makeDue stands in for the passing of time: the schedule's next tick has been due since then.
func makeDue(t *testing.T, settings config.Settings, name string, since time.Time) {
	t.Helper()
	client := kit.Connect(t, settings.RedisURL)
	due := redis.Z{Score: float64(since.UnixMilli()), Member: schedules.Key(store.AnyTenant, name)}
	kit.Check(t, client.ZAddXX(t.Context(), "{sluice}:schedules", due).Err())
}

func tick(t *testing.T, settings config.Settings, c kit.Client, name string) schedule {
	t.Helper()
	makeDue(t, settings, name, time.Now())
	return awaitTick(c, name)
}

func awaitTick(c kit.Client, name string) (found schedule) {
	c.T.Helper()
	kit.Eventually(c.T, "the schedule has moved on", func() bool { found = get(c, name); return found.NextAt.After(time.Now()) })
	return found
}

// startRivals runs three dispatchers, and three reapers that never rest.
func startRivals(t *testing.T, settings config.Settings) kit.Client {
	testapp.Start(t, settings)
	testapp.Start(t, settings)
	server := testapp.Start(t, settings)
	kinds, _ := submit.NewCatalog([]job.Definition{echo.Kind}, nil)
	queues, _ := kinds.Queues(settings.File)
	redis := kit.Must(store.Open(store.Options{URL: settings.RedisURL, Namespace: settings.Namespace}))
	t.Cleanup(func() { _ = redis.Close() })
	blobs := blob.NewFolder(settings.DataDir, nil)
	jobs := queue.New(redis, queue.Options{Lease: settings.Lease, Queues: queues, Blobs: blobs})
	service := submit.New(jobs, blobs, kinds, settings.File, 24*time.Hour)
	reaper := reap.Reaper{Queue: jobs, FireSchedules: func(ctx context.Context) error { return schedules.FireDue(ctx, service, access.New(redis)) }}
	ctx, stop := context.WithCancel(context.Background())
	var reapers sync.WaitGroup
	for range 3 {
		reapers.Go(func() {
			for ctx.Err() == nil {
				_, _ = reaper.Run(ctx)
				time.Sleep(time.Millisecond)
			}
		})
	}
	t.Cleanup(func() { stop(); reapers.Wait() })
	return server.Client
}

func TestThreeDispatchersAndReapersMakeTenJobsOfTenTicks(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	c := startRivals(t, settings)
	put(c, "ten", rarely+","+echoJob)
	for range 10 {
		c.Await(tick(t, settings, c, "ten").LastID, job.Done)
	}
	if made := len(echoes(c)); made != 10 {
		t.Errorf("%d jobs", made)
	}
}

func TestByTheRealClockThereAreNeverMoreJobsThanTicks(t *testing.T) {
	t.Parallel()
	c := startRivals(t, testapp.Settings(t))
	first := put(c, "each-second", `"cron":"* * * * * *",`+echoJob).NextAt
	kit.Eventually(t, "four ticks have passed", func() bool { return len(echoes(c)) >= 4 })
	c.Do(http.MethodDelete, "/v1/schedules/each-second", nil).Want(http.StatusNoContent)
	made := echoes(c)
	for i, j := range made {
		if tick := first.Add(time.Duration(len(made)-1-i) * time.Second); j.CreatedAt.Before(tick) {
			t.Errorf("the job made at %s came before its tick at %s", j.CreatedAt, tick)
		}
	}
	c.Do(http.MethodGet, "/v1/schedules/each-second", nil).Want(http.StatusNotFound)
	c.Do(http.MethodDelete, "/v1/schedules/each-second", nil).Want(http.StatusNotFound)
}

func TestAfterDowntimeAScheduleFiresOnce(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	server := testapp.Start(t, settings)
	daily := fmt.Sprintf(`"cron":"0 %d * * *",`, time.Now().UTC().Add(12*time.Hour).Hour())
	next := put(server.Client, "daily", daily+echoJob).NextAt
	server.Stop()
	makeDue(t, settings, "daily", next.AddDate(0, 0, -30))
	server = testapp.Start(t, settings)
	found := awaitTick(server.Client, "daily")
	if made := echoes(server.Client); len(made) != 1 || made[0].ID != found.LastID || !found.NextAt.Equal(next) {
		t.Errorf("%d jobs, and the schedule is %+v", len(made), found)
	}
	if again := put(server.Client, "daily", daily+echoJob); again != found {
		t.Errorf("putting it again changed it to %+v", again)
	}
}

func TestAScheduleSubmitsABatchFromLinesOrAFile(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	c := testapp.Start(t, settings).Client
	large := `"` + strings.Repeat("x", 20_000) + `"`
	var file struct{ ID, Source string }
	c.Do(http.MethodPost, "/v1/files", `{"kind":"echo","input":1}`+"\n"+`{"kind":"echo","input":`+large+`}`).Want(http.StatusCreated).Into(&file)
	put(c, "file", rarely+`,"batch":{"source":"`+file.Source+`"}`)
	put(c, "lines", rarely+`,"batch":{"tenant":"acme","lines":[{"kind":"echo",`+"\n"+`"input":1},{"kind":"echo","input":`+large+`}]}`)
	for _, name := range []string{"file", "lines", "file"} {
		id := tick(t, settings, c, name).LastID
		kit.Eventually(t, "the batch is done", func() bool {
			var batch struct{ State string }
			c.Do(http.MethodGet, "/v1/batches/"+id, nil).Want(http.StatusOK).Into(&batch)
			return batch.State == "done"
		})
		if result := c.Job(queue.LineID(id, 2)).Result; string(result) != large {
			t.Errorf("%s: the second result is %.20s", name, result)
		}
	}
	c.Do(http.MethodDelete, "/v1/files/"+file.ID, nil).Want(http.StatusNoContent)
	if found := tick(t, settings, c, "file"); found.LastID != "" || found.LastError != "there is no file "+file.ID {
		t.Errorf("without its file: %+v", found)
	}
}

func TestARefusedTickIsNotedAndTheNextTriesAgain(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 1}}
	c := testapp.Start(t, settings).Client
	put(c, "s", rarely+`,"job":{"kind":"echo","input":1,"delay":"1h"}`)
	first := tick(t, settings, c, "s").LastID
	if found := tick(t, settings, c, "s"); found.LastID != "" || !strings.Contains(found.LastError, "max_backlog") {
		t.Errorf("at a full backlog: %+v", found)
	}
	c.Do(http.MethodPost, "/v1/jobs/"+first+"/cancel", nil).Want(http.StatusOK)
	if found := tick(t, settings, c, "s"); found.LastID == "" || found.LastID == first || found.LastError != "" {
		t.Errorf("with room again: %+v", found)
	}
}

func TestABadScheduleNamesItsFieldAndIsNotStored(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t)).Client
	for fields, field := range map[string]string{
		echoJob:                                            "cron",
		`"cron":"61 * * * *",` + echoJob:                   "cron",
		`"cron":"* * *",` + echoJob:                        "cron",
		`"cron":"0 0 30 2 *",` + echoJob:                   "cron",
		`"cron":"@every 5m",` + echoJob:                    "cron",
		`"cron":"CRON_TZ=Asia/Seoul 0 0 * * *",` + echoJob: "cron",
		rarely + `,"timezone":"Seoul",` + echoJob:          "timezone",
		rarely + `,"timezone":"Local",` + echoJob:          "timezone",
		rarely:                            "job",
		rarely + `,"batch":{},` + echoJob: "job",
		rarely + `,"job":{"kind":"echo"}`: "job.input",
		rarely + `,"job":{"kind":"echo","input":1,"idempotency_key":"k"}`:                                   "job.idempotency_key",
		rarely + `,"job":{"kind":"echo","input":1,"run_at":"2027-01-01T00:00:00Z"}`:                         "job.run_at",
		rarely + `,"job":{"kind":"echo","input":1,"after":["x"]}`:                                           "job.after",
		rarely + `,"job":{"kind":"echo","input":"` + strings.Repeat("x", 70_000) + `"}`:                     "",
		rarely + `,"job":{"kind":"image.thumbnail","input":{"image":"sluice://files/file_none","width":9}}`: "job.input",
		rarely + `,"batch":{}`:            "batch.source",
		rarely + `,"graph":{},` + echoJob: "job",
		rarely + `,"graph":{}`:            "graph.jobs",
		rarely + `,"graph":{"idempotency_key":"k","jobs":[{"name":"a","kind":"echo","input":1}]}`:                                                                        "graph.idempotency_key",
		rarely + `,"graph":{"jobs":[{"name":"a","kind":"echo","input":1},{"name":"b","kind":"echo"}]}`:                                                                   "graph.jobs[1].input",
		rarely + `,"graph":{"jobs":[{"name":"a","kind":"echo","input":1,"after":["a"]}]}`:                                                                                "graph.jobs[0].after",
		rarely + `,"graph":{"jobs":[{"name":"a","kind":"echo","input":1,"after":["outside"]}]}`:                                                                          "graph.jobs[0].after",
		rarely + `,"graph":{"jobs":[{"name":"a","kind":"echo","input":1,"run_at":"2027-01-01T00:00:00Z"}]}`:                                                              "graph.jobs[0].run_at",
		rarely + `,"graph":{"jobs":[{"name":"a","kind":"echo","input":1},{"name":"b","kind":"image.thumbnail","input":{"image":"sluice://files/file_none","width":9}}]}`: "graph.jobs",
		rarely + `,"batch":{"source":"sluice://files/file_none"}`:                                                                                                        "batch.source",
		rarely + `,"batch":{"lines":[{"kind":"echo","input":1},{"kind":"ehco"}]}`:                                                                                        "batch.lines[1].kind",
		rarely + `,"batch":{"lines":[{"kind":"echo","input":1,"after":["nobody"]}]}`:                                                                                     "batch.lines[0]",
	} {
		var p struct{ Field, Detail string }
		if c.Do(http.MethodPut, "/v1/schedules/s", "{"+fields+"}").Want(http.StatusUnprocessableEntity).Into(&p); p.Field != field {
			t.Errorf("%.100s: %+v, want the field %q", fields, p, field)
		}
	}
	for _, name := range []string{"a%20b", strings.Repeat("a", 129)} {
		c.Do(http.MethodPut, "/v1/schedules/"+name, "{"+rarely+","+echoJob+"}").Want(http.StatusUnprocessableEntity)
	}
	if listed := c.Do(http.MethodGet, "/v1/schedules", nil).Body; string(listed) != "{\"schedules\":[]}\n" {
		t.Errorf("stored: %s", listed)
	}
}

func TestATenantsSchedulesAreLimitedAndListedInPages(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t)).Client
	for n := range queue.MaxSchedules {
		put(c, fmt.Sprint("s", n), rarely+","+echoJob)
	}
	c.Do(http.MethodPut, "/v1/schedules/more", "{"+rarely+","+echoJob+"}").Want(http.StatusConflict)
	put(c, "s0", rarely+`,"timezone":"Asia/Seoul",`+echoJob)
	put(c, "more", rarely+`,"job":{"kind":"echo","input":1,"tenant":"acme"}`)
	for tenant, want := range map[string]int{"": queue.MaxSchedules + 1, "default": queue.MaxSchedules, "acme": 1} {
		names, listed := map[string]bool{}, 0
		for cursor := "0"; cursor != ""; {
			var page struct {
				Schedules []schedule
				Next      string `json:"next_cursor"`
			}
			c.Do(http.MethodGet, "/v1/schedules?tenant="+tenant+"&cursor="+cursor, nil).Want(http.StatusOK).Into(&page)
			for _, found := range page.Schedules {
				names[found.Name] = true
			}
			cursor, listed = page.Next, listed+len(page.Schedules)
		}
		if len(names) != want || listed != want {
			t.Errorf("tenant %q: %d listed, %d different, want %d", tenant, listed, len(names), want)
		}
	}
}

func TestTheDocumentedScheduleIsDueAtItsLocalTime(t *testing.T) {
	t.Parallel()
	page := kit.Read("docs/guides/schedules.md")
	c := testapp.Start(t, testapp.Settings(t)).Client
	// Should the test run at that very time, the job must not call out.
	c.Pause("http", true)
	stored := put(c, "nightly-report", regexp.MustCompile("(?s)```json\n{(.*?)}\n```").FindStringSubmatch(page)[1])
	if stored.NextAt.UTC().Format(time.TimeOnly) != "17:30:00" || time.Until(stored.NextAt) > 24*time.Hour {
		t.Errorf("it is due at %s", stored.NextAt)
	}
}

func TestAJobDelayedByWeeksWaitsWithItsDependant(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	server := testapp.Start(t, settings)
	const sixWeeks = 42 * 24 * time.Hour
	parent := server.Submit(map[string]any{"kind": "echo", "input": 1, "delay": sixWeeks.String(), "deadline": "1ms", "keep": "1ms"})
	dependant := server.Submit(map[string]any{"kind": "echo", "input": 1, "after": []string{parent.ID}, "deadline": "1ms"})
	server.Stop()
	server = testapp.Start(t, settings)
	server.Await(server.Submit(map[string]any{"kind": "echo", "input": 1, "delay": "300ms"}).ID, job.Done)
	if waiting := server.Job(parent.ID).Waiting; waiting == nil || waiting.Reason != job.ReasonScheduled || waiting.Until.Sub(parent.CreatedAt) != sixWeeks {
		t.Errorf("the job waits for %+v", waiting)
	}
	if found := server.Job(dependant.ID); found.State != job.Queued {
		t.Errorf("its dependant is %s: %+v", found.State, found.Error)
	}
}
