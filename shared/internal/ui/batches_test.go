package ui_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func submitBatch(api kit.Client, query, lines string) (id string) {
	api.T.Helper()
	var batch struct{ ID string }
	api.Do(http.MethodPost, "/v1/batches"+query, lines, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted).Into(&batch)
	return batch.ID
}

// startPriced has a provider with a Batch API, which charges $0.01 for a call and refuses the model "refused".
func startPriced(t *testing.T) (*testapp.Server, *fakeprovider.Server) {
	provider := fakeprovider.ForTest(t, func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Model == "refused" {
			return fakeprovider.Reply{Status: http.StatusBadRequest, Code: "invalid_request_error", Message: "not today"}
		}
		return fakeprovider.Reply{Text: "Four stars.", Tokens: 10}
	})
	settings := testapp.Settings(t)
	settings.File.Providers = map[string]config.Provider{"llm": {
		URL: provider.URL(), Batch: &config.BatchAPI{Poll: job.Duration(time.Second)},
		Prices: map[string]config.Price{config.AnyModel: {Input: new(1000.0), Output: new(1000.0), MaxOutput: 100}},
	}}
	return startKeyed(t, settings), provider
}

func TestBatchLeadsToItsFailedLinesAndShowsItsCost(t *testing.T) {
	t.Parallel()
	server, _ := startPriced(t)
	mixed := submitBatch(server.Client, "", chatLines("m", "default", 4)+chatLines("refused", "default", 27))
	hopeless := submitBatch(server.Client, "", chatLines("refused", "default", 2))
	b := openTab(t, server.Client)
	b.goTo("batches")
	b.see(row(hopeless)+" .badge.bad", "all failed")
	b.see(row(mixed)+" .badge.warn", "partly done")
	b.fits("batches")

	b.press(row(mixed), "27 failed")
	b.see("h1", mixed, "partly done")
	b.see(card("Details"), "$0.04")
	b.see("tbody tr", "not today")
	b.wantNone("tbody .badge.good")
	b.press("main", "Next page")
	b.rows(2)
	b.press("tbody", strings.TrimPrefix(mixed, "batch_")+"-5")
	b.see(".banner", "not today")
	b.press("main", "← Batch")
	b.rows(2)
	b.fits("batch")
	b.press(".switcher", "4 done")
	b.rows(4)
	b.see("tbody tr", "$0.01")
}

func TestEconomyBatchShowsItsProvidersBatch(t *testing.T) {
	t.Parallel()
	server, provider := startPriced(t)
	provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "in_progress", Ran: 1} })
	id := submitBatch(server.Client, "?economy=true", chatLines("m", "default", 3))
	b := openTab(t, server.Client)
	b.goTo("batches/" + id)
	b.see("tbody tr", "in_progress", "1 of 3")
	b.see("tbody tr", provider.Batches()[0].ID)
	b.fits("batch-economy")
	b.press("tbody", strings.TrimPrefix(id, "batch_")+"-1")
	b.see(".banner a", id)
}

func TestBadLinesAreNamedAndOfferNoRetry(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	const lines = heldJob + "\n" + `{"kind":"eco","input":1}`
	id := submitBatch(server.Client, "", fmt.Sprintf(`{"source":%q}`, server.Upload(lines)))
	b := openTab(t, server.Client)
	b.goTo("batches/" + id)
	b.see(card("Bad lines"), "Line 2", "eco")
	b.wantNone("main button")

	id = submitBatch(server.Client, "?on_invalid=fail_line", lines)
	b.goTo("batches/" + id)
	b.press("tbody", strings.TrimPrefix(id, "batch_")+"-2")
	b.see(".banner", "invalid_line", "eco")
	b.wantNone("main button")
}

func TestDownloadHoldsEveryLineOrIsNotMade(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	// The first result is in the blob store, and the lines are more than one read gives.
	large := `{"kind":"echo","input":[12345678901234567890.10,"` + strings.Repeat("한", 100_000) + `"]}` + "\n"
	id := submitBatch(server.Client, "", large+strings.Repeat(heldJob+"\n", 1001))
	b, folder := openTab(t, keyOf(server.Client, `{"role":"viewer"}`)), t.TempDir()
	if _, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}); err != nil {
		t.Fatal(err)
	}
	b.goTo("batches/" + id)
	b.see(".switcher", "1,001 queued", "1 done")
	b.outage.Store(true)
	b.press("main", "Download results")
	b.see(".notice.bad", "Redis is unavailable")
	b.outage.Store(false)

	// The first answer ends within a line, and the second as the API ends one that it cannot finish.
	b.eval(`(whole => {
		const cuts = [text => text.slice(0, 105000), text => text.split('\n')[0] + '\n{"error":{"code":"incomplete"},"next_offset":0}\n'];
		window.fetch = async (path, options) => path.includes('/results') && cuts.length
			? new Response(cuts.shift()(await (await whole(path, options)).text())) : whole(path, options);
	})(fetch)`)
	b.press("main", "Download results")
	b.see(".notice", "Downloaded 1,002 lines of a batch that has not ended")
	var saved []byte
	kit.Eventually(t, "the file is saved", func() bool {
		saved, _ = os.ReadFile(filepath.Join(folder, id+".jsonl"))
		return len(saved) > 0
	})
	if want := server.Do(http.MethodGet, "/v1/batches/"+id+"/results", nil).Want(http.StatusOK).Body; !bytes.Equal(saved, want) {
		t.Errorf("the file has %d bytes, and differs from the API's %d", len(saved), len(want))
	}
}
