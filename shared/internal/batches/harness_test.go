package batches_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type batch struct {
	ID, Tenant    string
	State         queue.BatchState
	Counts        queue.Counts
	Loaded, Total int
	FinishedAt    string `json:"finished_at"`
	Error         *job.Error
}

// sluice is a server with the kind "test", whose input says what it does: "hold"
// waits for release, "flaky" fails until mended is set, and anything else succeeds.
type sluice struct {
	*testapp.Server
	release func()
	mended  atomic.Bool
	runs    atomic.Int64
}

func start(t testing.TB, settings config.Settings) *sluice {
	released := make(chan struct{})
	s := &sluice{release: sync.OnceFunc(func() { close(released) })}
	s.Server = testapp.Start(t, settings, job.Kind[string, string]{Name: "test", Run: func(ctx context.Context, _ job.Run, in string) (string, error) {
		s.runs.Add(1)
		if in == "flaky" && !s.mended.Load() {
			return "", job.Permanent(errors.New("not mended"))
		}
		if in == "hold" {
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return in, ctx.Err()
	}})
	return s
}

func testLines(inputs ...string) (text string) {
	for _, input := range inputs {
		text += `{"kind":"test","input":"` + input + "\"}\n"
	}
	return text
}

// echoLines gives lines whose custom_id and input are their number.
func echoLines(count int) string {
	var text strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&text, `{"custom_id":"%d","kind":"echo","input":%d}`+"\n", n, n)
	}
	return text.String()
}

func (s *sluice) post(query string, body any, headers ...string) kit.Reply {
	s.T.Helper()
	return s.Do(http.MethodPost, "/v1/batches"+query, body, headers...)
}

func (s *sluice) submit(query string, body any, headers ...string) (accepted batch) {
	s.T.Helper()
	s.post(query, body, headers...).Want(http.StatusAccepted).Into(&accepted)
	return accepted
}

// upload gives the body of a request for a batch of the file.
func (s *sluice) upload(text string) map[string]string {
	s.T.Helper()
	var file struct {
		Source string
		Link   string `json:"upload_url"`
	}
	s.Do(http.MethodPost, "/v1/uploads", map[string]int{"bytes": len(text)}).Want(http.StatusCreated).Into(&file)
	s.Do(http.MethodPut, strings.TrimPrefix(file.Link, s.URL), text).Want(http.StatusOK)
	return map[string]string{"source": file.Source}
}

func (s *sluice) batch(id string) (found batch) {
	s.T.Helper()
	s.Do(http.MethodGet, "/v1/batches/"+id, nil).Want(http.StatusOK).Into(&found)
	return found
}

// awaitCounts waits for as long as the counts keep changing.
func (s *sluice) awaitCounts(id string, want queue.Counts) (found batch) {
	s.T.Helper()
	for found = s.batch(id); found.Counts != want; {
		before := found.Counts
		kit.Eventually(s.T, fmt.Sprintf("the counts go from %+v to %+v", before, want), func() bool { found = s.batch(id); return found.Counts != before })
		nap()
	}
	return found
}

func nap() { time.Sleep(10 * time.Millisecond) }

func (s *sluice) awaitEnd(id string, state queue.BatchState, counts queue.Counts) (found batch) {
	s.T.Helper()
	kit.Eventually(s.T, "the batch has ended", func() bool { found = s.batch(id); return found.FinishedAt != "" })
	if found.State != state || found.Counts != counts {
		s.T.Fatalf("the batch ended %s with %+v and %+v, want %s with %+v", found.State, found.Counts, found.Error, state, counts)
	}
	return found
}

func (s *sluice) results(id, query string) (results []batches.Result) {
	s.T.Helper()
	for line := range strings.Lines(string(s.Do(http.MethodGet, "/v1/batches/"+id+"/results"+query, nil).Want(http.StatusOK).Body)) {
		var result batches.Result
		kit.Check(s.T, json.Unmarshal([]byte(line), &result))
		results = append(results, result)
	}
	return results
}

// wantEchoes checks the results of echoLines(count).
func (s *sluice) wantEchoes(id string, count int) {
	s.T.Helper()
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: count})
	results := s.results(id, "")
	if len(results) != count {
		s.T.Fatalf("%d results, want %d", len(results), count)
	}
	for i, result := range results {
		if want := fmt.Sprint(i + 1); result.CustomID != want || string(result.Result) != want || result.ID != queue.LineID(id, i+1) {
			s.T.Fatalf("result %s is %+v", want, result)
		}
	}
}

func (s *sluice) jobsIn(queueName string) []job.Job {
	s.T.Helper()
	var page struct{ Jobs []job.Job }
	s.Do(http.MethodGet, "/v1/jobs?queue="+queueName, nil).Want(http.StatusOK).Into(&page)
	return page.Jobs
}

type callback struct {
	Type string
	Data struct {
		ID     string
		Counts queue.Counts
	}
}

// listen gives a query with a callback_url, and a function that waits for the next callback.
func listen(t *testing.T) (query string, next func() callback) {
	bodies := make(chan []byte, 100)
	receiver := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	})
	return "?callback_url=" + receiver, func() (received callback) {
		t.Helper()
		kit.Eventually(t, "a callback has come", func() bool { return len(bodies) > 0 })
		kit.Check(t, json.Unmarshal(<-bodies, &received))
		return received
	}
}

// withProvider configures a provider that repeats each prompt.
func withProvider(t testing.TB, settings config.Settings, limits config.Limits) config.Settings {
	provider := fakeprovider.ForTest(t, nil)
	settings.File.Providers = map[string]config.Provider{"llm": {URL: provider.URL(), Limits: limits}}
	return settings
}
