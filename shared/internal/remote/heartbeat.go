package remote

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

// Heartbeat starts or renews attempts.
type Heartbeat struct {
	Jobs []Beat `json:"jobs" doc:"Up to 1,000"`
}

// Beat is one attempt's.
type Beat struct {
	Lease       string   `json:"lease"`
	Progress    *float64 `json:"progress,omitempty" doc:"From 0 to 1"`
	Delta       string   `json:"delta,omitempty" doc:"New text for the readers of the job's events. 8 MiB of an attempt's is kept"`
	DeltaNumber int32    `json:"delta_number,omitempty" doc:"Counts the attempt's deltas from 1, so that one which is sent twice shows once"`
}

// Heartbeat gives the leases that are over.
func (c Call) Heartbeat(ctx context.Context, heartbeat Heartbeat) (stop []string, err error) {
	tokens := make([]string, len(heartbeat.Jobs))
	for i, beat := range heartbeat.Jobs {
		if tokens[i] = beat.Lease; beat.DeltaNumber < 0 {
			return nil, job.Invalid(itemField(i)+".delta_number", "must be at least 1")
		}
	}
	return c.inGroups(tokens, func(worker *queue.Worker, group []lease) (over []lease, err error) {
		beats := make([]queue.Beat, len(group))
		for i, l := range group {
			if beats[i] = (queue.Beat{Ticket: l.ticket, Claim: l.claim}); heartbeat.Jobs[l.at].Delta != "" {
				beats[i].DeltaBytes = work.DeltaOverhead + len(heartbeat.Jobs[l.at].Delta)
			}
		}
		numbers, err := worker.Heartbeat(ctx, beats, work.MaxDeltaBytes)
		var reports []queue.Report
		for i, number := range numbers {
			beat, report := heartbeat.Jobs[group[i].at], queue.Report{Ticket: group[i].ticket}
			if beat.Progress != nil {
				report.Progress = new(min(max(*beat.Progress, 0), 1))
			}
			if number > 0 {
				report.Deltas = []queue.Delta{{Number: cmp.Or(int(beat.DeltaNumber), number), Text: beat.Delta}}
			}
			if number == queue.Stop {
				over = append(over, group[i])
			} else if report.Progress != nil || report.Deltas != nil {
				reports = append(reports, report)
			}
		}
		if len(reports) > 0 {
			// A full Redis drops them: the result has it all.
			if err = worker.Report(ctx, reports); errors.Is(err, store.ErrFull) {
				err = nil
			}
		}
		return over, err
	})
}
