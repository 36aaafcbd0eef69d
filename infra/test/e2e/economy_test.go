package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	sluiceclient "github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

type economyBatch struct {
	ID         string
	FinishedAt string `json:"finished_at"`
	Counts     struct{ Done int }
	job.Cost
}

// Each kill comes within a call to the provider, which has either done what was asked or never will.
func TestKillAtEachStepOfAnEconomyBatchPaysNothingTwice(t *testing.T) {
	const lines = 450
	t.Parallel()
	for _, route := range []string{fakeprovider.Upload, fakeprovider.CreateBatch, fakeprovider.GetBatch, fakeprovider.Download, fakeprovider.DeleteFile} {
		for _, served := range []bool{false, true} {
			t.Run(fmt.Sprint(route, " served ", served), func(t *testing.T) {
				s := newSystem(t, setup{lease: shortLease, llm: "batch: {poll: 100ms}, prices: {m: {input: 1000, output: 1000}}"})
				var met atomic.Bool
				reached := make(chan struct{})
				s.llm.Intercept(func(asked string, w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
					if asked != route || met.Swap(true) {
						serve(w, r)
						return
					}
					reply := httptest.NewRecorder()
					if served {
						serve(reply, r)
					}
					if route == fakeprovider.Download {
						_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
						_ = http.NewResponseController(w).Flush()
					}
					close(reached)
					<-t.Context().Done()
				})

				first := s.start()
				var text strings.Builder
				for n := range lines {
					fmt.Fprintf(&text, `{"kind":"llm.chat","input":{"model":"m","messages":[{"role":"user","content":"p%d"}]}}`+"\n", n)
				}
				var batch economyBatch
				first.Do(http.MethodPost, "/v1/batches?economy=true", text.String()).Want(http.StatusAccepted).Into(&batch)
				kit.Receive(t, "the call", reached)
				if route == fakeprovider.Download && served {
					kit.Eventually(t, "the first half is in", func() bool { first.Get("/v1/batches/"+batch.ID, &batch); return batch.Counts.Done == 200 })
				}
				first.Kill()

				second := s.start()
				kit.Within(t, 2*time.Minute, "the batch has ended and its files are gone", func() bool {
					second.Get("/v1/batches/"+batch.ID+"?wait=1s", &batch)
					return batch.FinishedAt != "" && len(s.llm.Files()) == 0
				})
				equal(t, "the lines that are done", batch.Counts.Done, lines)
				equal(t, "the provider's batches", len(s.llm.Batches()), 1)
				equal(t, "its calls, in the batch or live", s.llm.Count(), lines)
				equal(t, "the cost, at half a cent a line", *batch.CostUSD, 2.25)
			})
		}
	}
}

func TestEconomyBatchLargerThanRedisGoesInTurns(t *testing.T) {
	const lines = 1500
	s := newSystem(t, setup{load: heavy, llm: "batch: {poll: 100ms}", redisArgs: []string{"--maxmemory", "20mb"}})
	p := s.start()
	line := fmt.Sprintf(`{"kind":"llm.chat","input":{"model":"m","messages":[{"role":"user","content":%q}]}}`+"\n", strings.Repeat("word ", 2000))
	api := sluiceclient.Client{URL: p.URL}
	batch, err := api.SubmitBatch(t.Context(), strings.NewReader(strings.Repeat(line, lines)), sluiceclient.BatchOptions{Economy: true})
	kit.Check(t, err)
	kit.Within(t, 3*time.Minute, "the batch has ended", func() bool { p.Get("/v1/batches/"+batch.ID+"?wait=1s", &batch); return !batch.FinishedAt.IsZero() })
	ran := 0
	for _, made := range s.llm.Batches() {
		ran += made.Ran
	}
	equal(t, "the lines that are done, run in batches, and run in all", [3]int{batch.Counts.Done, ran, s.llm.Count()}, [3]int{lines, lines, lines})
	equal(t, "they took turns", len(s.llm.Batches()) > 1, true)
}
