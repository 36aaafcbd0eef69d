package webhooks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxResultBytes is for all of a message's results. Receivers limit what they take, and one that is too large would never arrive.
const maxResultBytes = queue.InlineMax

// A call that was stopped is settled within a lease. A message waits for that, or it would give too low a cost.
const settlePause, settlePatience = 250 * time.Millisecond, time.Minute

var errUnsettled = errors.New("the cost is not known yet")

func checkSettled(cost money.Sum, finished time.Time) error {
	if cost.Reserved > 0 && !finished.IsZero() && time.Since(finished) < settlePatience {
		return errUnsettled
	}
	return nil
}

func (s *Sender) callBack(ctx context.Context, run job.Run, in queue.Callback) (receipt, error) {
	// The state and the error come from the callback: its subject may have been retried since.
	ended := ending{ID: in.Subject, Tenant: run.Tenant(), State: in.State}
	if in.Code != "" {
		ended.Error = &in.Error
	}
	subject, describe := "job", s.describeJob
	if queue.IsBatchID(in.Subject) {
		subject, describe = "batch", s.describeBatch
	}
	body, err := describe(ctx, ended, time.UnixMilli(in.FinishedMS).UTC())
	if errors.Is(err, store.ErrNotFound) {
		return receipt{}, job.Permanent(job.Errorf("subject_gone", "the %s that this message is about has been deleted", subject))
	}
	if errors.Is(err, errUnsettled) {
		return receipt{}, job.Snooze(settlePause)
	}
	if err != nil {
		return receipt{}, notSent(err)
	}
	scope := store.AnyTenant
	if in.OwnScope {
		scope = run.Tenant()
	}
	return s.post(ctx, run, s.guarded, in.URL, scope, body)
}

func (s *Sender) describeJob(ctx context.Context, ended ending, finished time.Time) (any, error) {
	record, err := s.Jobs.Queue.Get(ctx, ended.Tenant, ended.ID)
	if err != nil {
		return nil, err
	}
	if record.Kind == queue.GraphKind {
		data, err := s.endingOfGraph(ctx, ended, record)
		return graphCallback{Type: graphEvent("graph." + ended.State), Timestamp: finished, Data: data}, err
	}
	data, err := s.endingOfJob(ctx, ended, record, maxResultBytes)
	return jobCallback{Type: jobEvent("job." + ended.State), Timestamp: finished, Data: data}, err
}

func (s *Sender) endingOfJob(ctx context.Context, ended ending, record queue.Record, room int) (data jobEnding, err error) {
	ended.Cost = record.Cost
	data = jobEnding{ending: ended, Kind: record.Kind, IdempotencyKey: record.IdempotencyKey, Batch: record.Batch, CustomID: record.CustomID, Metadata: record.Metadata}
	if err := checkSettled(record.Money, record.FinishedAt); err != nil || ended.State != string(job.Done) {
		return data, err
	}
	if data.ResultOmitted = record.Result == nil || len(record.Result) > room; !data.ResultOmitted {
		data.Result, err = s.Jobs.SignedResult(ctx, record, strings.TrimSuffix(s.PublicURL, "/"))
	}
	return data, err
}

func (s *Sender) endingOfGraph(ctx context.Context, ended ending, graph queue.Record) (graphEnding, error) {
	data, room := graphEnding{ending: ended, IdempotencyKey: graph.IdempotencyKey, Jobs: map[string]jobEnding{}}, maxResultBytes
	var cost money.Sum
	for names := range slices.Chunk(slices.Sorted(maps.Keys(graph.Spec.Names)), queue.MaxPerCall) {
		var ids []string
		for _, name := range names {
			ids = append(ids, graph.Spec.Names[name])
		}
		records, err := s.Jobs.Queue.GetMany(ctx, ended.Tenant, ids)
		for i := 0; i < len(records) && err == nil; i++ {
			record := records[i]
			if record == nil {
				record = gone(ids[i], ended.State == string(job.Done))
			}
			data.Jobs[names[i]], err = s.endingOfJob(ctx, ending{ID: record.ID, Tenant: ended.Tenant, State: string(record.State), Error: record.Error}, *record, room)
			room, cost = room-len(data.Jobs[names[i]].Result), cost.Plus(record.Money)
		}
		if err != nil {
			return data, err
		}
	}
	data.Cost = cost.Shown()
	return data, nil
}

// gone stands for a job that has been deleted, or has expired since its graph was done.
func gone(id string, wasDone bool) *queue.Record {
	if wasDone {
		return &queue.Record{Job: job.Job{ID: id, State: job.Done}}
	}
	return queue.Deleted(id)
}

func (s *Sender) describeBatch(ctx context.Context, ended ending, finished time.Time) (any, error) {
	data := batchEnding{ending: ended}
	batch, err := s.Jobs.Queue.Batch(ctx, ended.Tenant, ended.ID)
	// After a retry, the counts are no longer those of this ending.
	if err == nil && batch.FinishedAt.Equal(finished) {
		data.Counts, err = &batch.Counts, checkSettled(batch.Money, finished)
	}
	data.Cost = batch.Money.Shown()
	return batchCallback{Type: batchEvent("batch." + ended.State), Timestamp: finished, Data: data}, err
}
