package economy_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// A reply of the fake has five tokens each way, so a live call costs a cent.
const usual = `
providers:
  openai:
    url: URL
    prices:
      "*": {input: 1000, output: 1000}
    batch: {poll: 20ms}
`

type batch struct {
	ID, State       string
	Counts          queue.Counts
	FinishedAt      string `json:"finished_at"`
	ProviderBatches []struct {
		Provider, Model, ID, State string
		Lines, Answered            int
		Error                      *job.Error
	} `json:"provider_batches"`
	job.Cost
}

type rig struct {
	*testapp.Server
	provider *fakeprovider.Server
	settings config.Settings
}

// start takes a configuration file, in which URL and AZURE stand for the provider's addresses.
func start(t *testing.T, file string) *rig { return startOn(t, testapp.AnyRedis(t), file) }

func startOn(t *testing.T, redisURL, file string) *rig {
	r := &rig{provider: fakeprovider.ForTest(t, nil), settings: testapp.SettingsOn(t, redisURL)}
	r.serve(t, file)
	return r
}

func (r *rig) serve(t *testing.T, file string) {
	path := kit.TempFile(t, "sluice.yaml", strings.NewReplacer("URL", r.provider.URL(), "AZURE", r.provider.AzureURL("live")).Replace(file))
	r.settings.File = kit.Must(config.ReadFile(path))
	r.Server = testapp.Start(t, r.settings)
}

func onBothRedises(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("real", func(t *testing.T) { test(start(t, usual)) })
	t.Run("embedded", func(t *testing.T) {
		url, stop, err := app.MemoryRedis()
		kit.Check(t, err)
		t.Cleanup(stop)
		test(startOn(t, url, usual))
	})
}

// chat gives a line. Any more of its fields end in a comma.
func chat(prompt, more string) string {
	return fmt.Sprintf(`{%s"custom_id":%q,"kind":"llm.chat","input":{"model":"m","max_tokens":5,"messages":[{"role":"user","content":%[2]q}]}}`+"\n", more, prompt)
}

func chats(count int) string {
	var lines strings.Builder
	for n := range count {
		lines.WriteString(chat(fmt.Sprint("p", n+1), ""))
	}
	return lines.String()
}

func (r *rig) submit(query string, body any) string {
	r.T.Helper()
	var accepted batch
	r.Do(http.MethodPost, "/v1/batches?economy=true"+query, body).Want(http.StatusAccepted).Into(&accepted)
	return accepted.ID
}

func (r *rig) batch(id string) (found batch) {
	r.T.Helper()
	r.Get("/v1/batches/"+id, &found)
	return found
}

func (r *rig) awaitEnd(id string, want queue.Counts) {
	r.T.Helper()
	var found batch
	if r.Get("/v1/batches/"+id+"?wait=25s", &found); found.FinishedAt == "" || found.Counts != want {
		r.T.Fatalf("the batch is %s, want %+v", kit.Encode(found), want)
	}
}

// awaitStage waits until Sluice has heard the provider say so of its latest batch.
func (r *rig) awaitStage(id, state string) {
	r.T.Helper()
	kit.Eventually(r.T, "a provider's batch is "+state, func() bool {
		for _, part := range r.batch(id).ProviderBatches {
			if part.State == state {
				return true
			}
		}
		return false
	})
}

func (r *rig) results(id string) (results []batches.Result) {
	r.T.Helper()
	for line := range strings.Lines(string(r.Do(http.MethodGet, "/v1/batches/"+id+"/results", nil).Want(http.StatusOK).Body)) {
		results = append(results, kit.Decode[batches.Result](r.T, []byte(line)))
	}
	return results
}

// wantAnswers checks that each line has its own prompt for an answer, and how each came: b for batch, l for live.
func (r *rig) wantAnswers(id, ways string) {
	r.T.Helper()
	var got strings.Builder
	for _, line := range r.results(id) {
		result := kit.Decode[struct {
			Via    string
			Output struct {
				Choices []struct{ Message struct{ Content string } }
			}
		}](r.T, line.Result)
		if result.Output.Choices[0].Message.Content != line.CustomID || result.Via != line.Via {
			r.T.Fatalf("line %s has %s, via %s", line.CustomID, line.Result, line.Via)
		}
		got.WriteString(line.Via[:1])
	}
	same(r.T, "the lines' ways", got.String(), ways)
}

func cents(usd *float64) float64 {
	if usd == nil {
		return 0
	}
	return math.Round(*usd*1e9) / 1e7
}

type account struct {
	Spent    float64 `json:"spent_this_month_usd"`
	Reserved float64 `json:"reserved_usd"`
}

func (r *rig) account() (found account) {
	r.T.Helper()
	r.Get("/v1/tenants/default", &found)
	return found
}

// settled waits for the carriers, and wants nothing left of their work but its cost, in cents.
func (r *rig) settled(id string, cost, wasted float64) {
	r.T.Helper()
	r.awaitCarriers()
	found, own := r.batch(id), r.account()
	same(r.T, "the batch's cost and waste", []float64{cents(found.CostUSD), cents(found.WastedUSD)}, []float64{cost, wasted})
	same(r.T, "the tenant's spending and reserve", []float64{cents(&own.Spent), own.Reserved}, []float64{cost, 0})
}

func (r *rig) awaitCarriers() {
	r.T.Helper()
	redis := kit.Connect(r.T, r.settings.RedisURL)
	kit.Eventually(r.T, "all that was carried is gone from Redis", func() bool {
		return len(redis.Keys(r.T.Context(), "*:pool*").Val())+len(redis.Keys(r.T.Context(), "*:carried*").Val()) == 0
	})
	same(r.T, "the provider's files", r.provider.Files(), []string(nil))
	var failed struct{ Jobs []job.Job }
	r.Get("/v1/jobs?queue=batch&state=failed", &failed)
	same(r.T, "the failed carriers", len(failed.Jobs), 0)
}

// calls counts those that the provider has run in batches, and live.
func (r *rig) calls() (counts [2]int) {
	for _, call := range r.provider.Calls() {
		counts[map[bool]int{true: 1}[call.Batch == ""]]++
	}
	return counts
}

func (r *rig) sizes() (lines []int) {
	for _, made := range r.provider.Batches() {
		lines = append(lines, made.Lines)
	}
	return lines
}

// holdAt has batches stay at a stage until they are cancelled.
func (r *rig) holdAt(stage fakeprovider.Stage) {
	r.provider.AdvanceBatches(func(b fakeprovider.Batch) fakeprovider.Stage {
		if b.Cancelled {
			return fakeprovider.Stage{}
		}
		return stage
	})
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
