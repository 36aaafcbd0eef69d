package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// ending says how a job or a batch ended.
type ending struct {
	ID     string     `json:"id"`
	Tenant string     `json:"tenant"`
	State  string     `json:"state"`
	Error  *job.Error `json:"error,omitempty"`

	Kind           string          `json:"kind,omitempty"`
	IdempotencyKey string          `json:"idempotency_key,omitempty"`
	Batch          string          `json:"batch,omitempty"`
	CustomID       string          `json:"custom_id,omitempty"`
	Result         json.RawMessage `json:"result,omitempty"`
	ResultOmitted  bool            `json:"result_omitted,omitempty"`

	Counts *queue.Counts `json:"counts,omitempty"`
}

func (s *Sender) callBack(ctx context.Context, run job.Run, in queue.Callback) (receipt, error) {
	// The state and the error come from the callback: its subject may have been retried since.
	data := ending{ID: in.Subject, Tenant: run.Tenant(), State: in.State}
	if in.Code != "" {
		data.Error = &in.Error
	}
	finished := time.UnixMilli(in.FinishedMS).UTC()
	subject := "job"
	var err error
	if queue.IsBatchID(in.Subject) {
		subject, err = "batch", s.describeBatch(ctx, &data, finished)
	} else {
		err = s.describeJob(ctx, &data)
	}
	if errors.Is(err, store.ErrNotFound) {
		return receipt{}, job.Permanent(job.Errorf("subject_gone", "the %s that this message is about has been deleted", subject))
	}
	if err != nil {
		return receipt{}, notSent(err)
	}
	scope := store.AnyTenant
	if in.OwnScope {
		scope = run.Tenant()
	}
	return s.post(ctx, run, s.guarded, in.URL, scope, message{Type: subject + "." + in.State, Timestamp: finished, Data: data})
}

func (s *Sender) describeJob(ctx context.Context, data *ending) error {
	record, err := s.Jobs.Queue.Get(ctx, data.Tenant, data.ID)
	if err != nil {
		return err
	}
	data.Kind, data.IdempotencyKey, data.Batch, data.CustomID = record.Kind, record.IdempotencyKey, record.Batch, record.CustomID
	if data.State != string(job.Done) {
		return nil
	}
	// Receivers limit what they take, and a message that is too large would never arrive.
	if data.ResultOmitted = record.Result == nil || len(record.Result) > queue.InlineMax; !data.ResultOmitted {
		data.Result, err = s.Jobs.SignedResult(ctx, record, strings.TrimSuffix(s.PublicURL, "/"))
	}
	return err
}

func (s *Sender) describeBatch(ctx context.Context, data *ending, finished time.Time) error {
	batch, err := s.Jobs.Queue.Batch(ctx, data.Tenant, data.ID)
	// After a retry, the counts are no longer those of this ending.
	if err == nil && batch.FinishedAt.Equal(finished) {
		data.Counts = &batch.Counts
	}
	return err
}
