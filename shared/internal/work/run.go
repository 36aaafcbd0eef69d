package work

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// MaxDeltaBytes is how much of one attempt's stream Redis keeps.
	MaxDeltaBytes = 8 << 20
	// DeltaOverhead is about what Redis needs for a delta beside its text.
	DeltaOverhead = 16
)

// An attempt is the job.Run that its handler gets.
var _ provider.Run = (*attempt)(nil)

func (a *attempt) ID() string                     { return a.record.ID }
func (a *attempt) Tenant() string                 { return a.record.Tenant }
func (a *attempt) Attempt() int                   { return int(a.spent.Load()) + 1 }
func (a *attempt) Step() (provider, model string) { return a.record.Queue, a.record.Model }
func (a *attempt) ForStandIn() bool               { return a.record.Spec.ForStandIn }
func (a *attempt) InEconomy() bool                { return a.record.Spec.Economy }
func (a *attempt) Delta(text string)              { a.Chunk(text, nil) }

func (a *attempt) Progress(share float64) {
	if math.IsNaN(share) {
		return
	}
	a.update(func() { a.inv.outbox.report(queue.Report{Ticket: a.ticket, Progress: new(min(max(share, 0), 1))}) })
}

func (a *attempt) Chunk(text string, chunk json.RawMessage) {
	a.update(func() {
		a.deltas++
		if a.deltaBytes += DeltaOverhead + len(text) + len(chunk); a.deltaBytes <= MaxDeltaBytes {
			delta := queue.Delta{Number: a.deltas, Text: text, Chunk: append(json.RawMessage(nil), chunk...)}
			a.inv.outbox.report(queue.Report{Ticket: a.ticket, Deltas: []queue.Delta{delta}})
		}
	})
}

func (a *attempt) Used(usage provider.Usage) { a.update(func() { a.outcome.Usage = UsageOf(usage) }) }

func (a *attempt) Answered(requestID string) { a.update(func() { a.outcome.RequestID = requestID }) }

// UsageOf gives a call's usage as the queue takes it.
func UsageOf(usage provider.Usage) *queue.Usage {
	return &queue.Usage{
		Model:        provider.ModelInUsage(usage.Model),
		PromptTokens: tokenCount(usage.PromptTokens), CompletionTokens: tokenCount(usage.CompletionTokens), Estimated: usage.Estimated,
		CachedTokens: tokenCount(usage.CachedTokens), ReasoningTokens: tokenCount(usage.ReasoningTokens),
	}
}

// tokenCount keeps a provider's absurd figure from overflowing a counter in the middle of a script.
func tokenCount(reported int) int { return min(max(reported, 0), math.MaxInt32) }

func (a *attempt) Open(ctx context.Context, url string, maxBytes int64) (io.ReadCloser, error) {
	stored := func(ctx context.Context, ref source.Ref) (io.ReadCloser, blob.Info, error) {
		record := *a.record
		if ref.Store != "" {
			return a.inv.Submit.OpenInStore(ctx, record, ref)
		}
		a.update(func() { record.KeptFile = a.outcome.Output.FileBlob })
		key, err := a.inv.reader().StoredKey(ctx, record, ref)
		if err != nil {
			return nil, blob.Info{}, err
		}
		return a.inv.Blobs.Open(ctx, key)
	}
	if linked, isLink := a.linked.Load(url); isLink {
		url = linked.(string)
	}
	return source.Opener{HTTP: a.inv.HTTP, Stored: stored}.Open(ctx, url, maxBytes)
}

func (a *attempt) Save(ctx context.Context, contentType string, content io.ReadSeeker) (job.File, error) {
	size, err := content.Seek(0, io.SeekEnd)
	if err != nil {
		return job.File{}, err
	}
	// Without Redis the work goes on, lest it time out: finish will see to the folder.
	key, err := a.blobKey("file", func(folder string) { _ = a.inv.Queue.ReserveForAttempt(ctx, a.record, folder) })
	if err != nil {
		return job.File{}, err
	}
	if err := a.inv.Blobs.Put(ctx, key, contentType, content); err != nil {
		if ctx.Err() != nil {
			return job.File{}, ctx.Err()
		}
		// The cause names the bucket or folder, which is not the caller's business.
		slog.ErrorContext(ctx, "the blob store refused a job's file", "job", a.record.ID, "error", err)
		return job.File{}, job.Errorf("storage_unavailable", "the job's file could not be stored")
	}
	a.update(func() { a.outcome.Output.FileBlob = key })
	return job.File{URL: "sluice://jobs/" + a.record.ID, ContentType: contentType, Bytes: size}, nil
}
