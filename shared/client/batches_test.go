package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/client"
)

func echoLines(count, padding int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `{"kind": "echo", "input": %d%s}`+"\n", i, strings.Repeat(" ", padding))
	}
	return lines.String()
}

func TestBatchGoesThroughANetworkThatLosesRepliesAndCutsResults(t *testing.T) {
	api, server := start(t)
	var posts, reads atomic.Int64
	api.HTTP = &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if r.Method != http.MethodGet && posts.Add(1)%2 == 1 {
			return nil, io.ErrUnexpectedEOF
		}
		body := kit.Must(io.ReadAll(response.Body))
		if strings.HasSuffix(r.URL.Path, "/results") {
			// Each cut passes for a clean end, as on Lambda.
			switch wholeLines := body[:bytes.IndexByte(body, '\n')+1]; reads.Add(1) {
			case 1:
				body = body[:len(wholeLines)+10]
			case 2:
				body = wholeLines
			case 3:
				body = append(wholeLines, `{"error": {"code": "incomplete"}, "next_offset": 3}`...)
			case 4:
				body = nil
			}
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		return response, nil
	})}
	for sent, lines := range map[string]string{"inline": echoLines(20, 0), "uploaded": echoLines(1010, 1100)} {
		reads.Store(0)
		batch := kit.Must(api.SubmitBatch(t.Context(), strings.NewReader(lines), client.BatchOptions{Tenant: "acme", IdempotencyKey: sent}))
		if found := kit.Must(api.FindBatch(t.Context(), "acme", sent)); found.ID != batch.ID {
			t.Errorf("%s: found %s in place of %s", sent, found.ID, batch.ID)
		}
		batch = kit.Must(api.WaitBatch(t.Context(), batch.ID, nil))
		read := 0
		for result, err := range api.BatchResults(t.Context(), batch.ID) {
			if kit.Check(t, err); string(result.Result) != fmt.Sprint(read) {
				t.Fatalf("%s: result %d is %s", sent, read, result.Result)
			}
			read++
		}
		if want := strings.Count(lines, "\n"); read != want || batch.Counts.Done != want || batch.State != client.BatchDone {
			t.Errorf("%s: read %d results of %+v", sent, read, batch)
		}
	}
	var listed struct{ Batches []client.Batch }
	if server.Get("/v1/batches", &listed); len(listed.Batches) != 2 {
		t.Errorf("there are %d batches", len(listed.Batches))
	}
}

func TestEstimateAddsItsPartsAndNumbersBadLinesFromTheStart(t *testing.T) {
	api, _ := start(t)
	lines := echoLines(30, 100_000)
	if estimate := kit.Must(api.EstimateBatch(t.Context(), strings.NewReader(lines), client.BatchOptions{})); estimate != (client.Estimate{Lines: 30}) {
		t.Errorf("got %+v", estimate)
	}
	_, err := api.EstimateBatch(t.Context(), strings.NewReader(lines+"\n"+`{"kind": "none"}`+"\n[]"), client.BatchOptions{})
	bad, ok := errors.AsType[*client.Error](err)
	if !ok || len(bad.Lines) != 2 || bad.Lines[0].Field != "kind" || bad.Lines[1].Line != 33 || !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "line 32: kind") {
		t.Errorf("got %v, with %+v", err, bad)
	}
}

func TestBatchIsRetriedCancelledAndDeleted(t *testing.T) {
	api, _ := start(t)
	ctx, lines := t.Context(), `{"kind": "echo", "input": 1, "delay": "1h"}`+"\n"+`{"kind": "none"}`
	batch := kit.Must(api.SubmitBatch(ctx, strings.NewReader(lines), client.BatchOptions{FailBadLines: true, MaxCostUSD: new(1.0)}))
	retried, left, err := api.RetryBatch(ctx, batch.ID, client.BatchRetry{MaxCostUSD: new(2.5)})
	if kit.Check(t, err); left != 1 || *retried.MaxCostUSD != 2.5 {
		t.Errorf("the retry left %d of %+v", left, retried)
	}
	ended := kit.Must(api.WaitBatch(ctx, batch.ID, func(client.Batch) { kit.Must(api.CancelBatch(ctx, batch.ID)) }))
	if ended.State != client.BatchCancelled || ended.Counts != (client.BatchCounts{Failed: 1, Cancelled: 1}) {
		t.Errorf("got %+v", ended)
	}
	kit.Check(t, api.DeleteBatch(ctx, batch.ID))
	for _, err := range []error{errOf(api.Batch(ctx, batch.ID)), errOf(api.FindBatch(ctx, "", "none"))} {
		if !errors.Is(err, client.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}
