package rowbatch

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// stall is how long nothing moves before the reason is asked for.
const stall = 3 * time.Second

// wait waits for the last batch to end, also while the server is away.
func (r *running) wait(ctx context.Context) error {
	r.API.Patience = firstPatience
	defer func() { r.API.Patience = 0 }()
	last, moved, away := r.last(), time.Now(), time.Time{}
	for last.FinishedAt.IsZero() {
		batch, err := r.API.WaitBatch(ctx, last.ID, func(batch client.Batch) {
			if batch.Counts != last.Counts {
				moved = time.Now()
			}
			*last, away = batch, time.Time{}
			if time.Since(moved) > stall && batch.Counts.Running == 0 {
				r.show(batch, r.whyWaiting(ctx, batch))
			} else {
				r.show(batch, "")
			}
		})
		passing := errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrBusy)
		switch {
		case err == nil:
			*last = batch
			r.show(batch, "")
			return nil
		case !passing || !away.IsZero() && time.Since(away) > outagePatience:
			return err
		case away.IsZero():
			away = time.Now()
			r.Note("Waiting up to %.0f minutes for the server: %v", outagePatience.Minutes(), err)
		}
		time.Sleep(time.Second)
	}
	return nil
}

func (r *running) show(batch client.Batch, waiting string) {
	if batch.Total > 0 {
		r.Progress(batch.Counts.Done+batch.Counts.Failed+batch.Counts.Cancelled, batch.Total, waiting)
	}
}

// whyWaiting gives the reason of one line that waits, or nothing.
func (r *running) whyWaiting(ctx context.Context, batch client.Batch) string {
	var page struct{ Jobs []job.Job }
	if r.API.Do(ctx, http.MethodGet, "/v1/jobs?state=queued&limit=1&batch="+batch.ID, nil, &page) != nil || len(page.Jobs) == 0 {
		return ""
	}
	if line, err := r.API.Job(ctx, page.Jobs[0].ID); err == nil && line.Waiting != nil {
		return string(line.Waiting.Reason)
	}
	return ""
}
