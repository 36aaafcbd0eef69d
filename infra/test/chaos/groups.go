package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

const batchLines = 8

// must is request for one that has to succeed.
func (r *run) must(ctx context.Context, method, path string, in, out any, headers ...string) bool {
	status := r.request(ctx, method, path, in, out, headers...)
	if status != http.StatusOK && status != 0 {
		r.mishap("%s %s got a %d", method, path, status)
	}
	return status == http.StatusOK
}

// seeThrough reads accepted jobs until they are final, and then once more.
func (r *run) seeThrough(ctx context.Context, entries ...*entry) {
	var readers sync.WaitGroup
	for _, e := range entries {
		if e.id != "" {
			readers.Go(func() {
				r.awaitEnd(ctx, e)
				r.rereads.Go(func() { r.reread(ctx, e) })
			})
		}
	}
	readers.Wait()
}

// runBatch uploads lines that share an order key, and at once submits a job with that key after their batch.
func (r *run) runBatch(ctx context.Context, name string) {
	entries := make([]*entry, batchLines+1)
	for i := range entries {
		entries[i] = newEntry(mainQueue, "second")
		if entries[i].request.OrderKey = name; i > 0 {
			entries[i].follows = entries[i-1]
		}
	}
	r.enlist(entries...)
	lines, last := entries[:batchLines], entries[batchLines]
	var file bytes.Buffer
	for _, e := range lines {
		line := e.request
		line.IdempotencyKey, e.sent = "", time.Now()
		file.Write(append(kit.Encode(line), '\n'))
		close(e.submitted)
	}

	var upload struct{ Source string }
	var batch struct{ ID, State string }
	query := fmt.Sprint("?tenant=second&keep=", keep)
	if !r.must(ctx, http.MethodPost, "/v1/files"+query, file.Bytes(), &upload) ||
		!r.must(ctx, http.MethodPost, "/v1/batches"+query, map[string]string{"source": upload.Source}, &batch, "Idempotency-Key", name) {
		return
	}
	last.afterBatch = batch.ID
	r.submit(ctx, last)
	for i, e := range lines {
		e.id = fmt.Sprint(strings.TrimPrefix(batch.ID, "batch_"), "-", i+1)
	}
	for batch.State == "loading" && r.must(ctx, http.MethodGet, "/v1/batches/"+batch.ID, nil, &batch) {
		sleep(ctx, time.Second/2)
	}
	r.seeThrough(ctx, entries...)
}

// runGraph submits a chain of three jobs, each of which takes in the answer to the one before.
func (r *run) runGraph(ctx context.Context, name string) {
	type node struct {
		Name string `json:"name"`
		job.Request
	}
	entries := []*entry{newEntry(mainQueue, "third"), newEntry(mainQueue, "third"), newEntry(mainQueue, "third")}
	r.enlist(entries...)
	var nodes []node
	for i, e := range entries {
		if e.sent = time.Now(); i > 0 {
			e.follows, e.request.After = entries[i-1], []string{fmt.Sprint(i - 1)}
			e.request.Input = bytes.Replace(e.request.Input, []byte("["), fmt.Appendf(nil, `[{"role":"system","content":{"$result":"%d","path":"/output/id"}},`, i-1), 1)
		}
		nodes = append(nodes, node{fmt.Sprint(i), e.request})
		nodes[i].IdempotencyKey = ""
	}
	var graph struct{ Jobs map[string]string }
	r.must(ctx, http.MethodPost, "/v1/graphs", map[string]any{"jobs": nodes, "idempotency_key": name}, &graph)
	for i, e := range entries {
		e.id = graph.Jobs[fmt.Sprint(i)]
	}
	r.seeThrough(ctx, entries...)
}
