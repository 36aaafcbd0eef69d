package work

import (
	"context"
	"log/slog"
	"sync"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// These keep each script short. One that starts or finishes a job copies its whole record.
const (
	deltasPerCall = 1000
	startsPerCall = 50
	bytesPerCall  = 512 << 10
)

// outbox holds what has piled up while the last call to Redis was in flight.
// A busy worker makes few calls that way, and an idle one waits for nothing.
type outbox struct {
	mu       sync.Mutex
	reports  []queue.Report
	outcomes []queue.Outcome
	filled   chan struct{}
}

func (o *outbox) report(report queue.Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := len(o.reports) - 1; i >= 0; i-- {
		if earlier := &o.reports[i]; earlier.Ticket == report.Ticket {
			if len(earlier.Deltas) >= deltasPerCall {
				break
			}
			earlier.Deltas = append(earlier.Deltas, report.Deltas...)
			if report.Progress != nil {
				earlier.Progress = report.Progress
			}
			return
		}
	}
	o.reports = append(o.reports, report)
	signal(o.filled)
}

func (o *outbox) finish(outcome queue.Outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.outcomes = append(o.outcomes, outcome)
	signal(o.filled)
}

func (o *outbox) take() (reports []queue.Report, outcomes []queue.Outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	reports, outcomes, o.reports, o.outcomes = o.reports, o.outcomes, nil, nil
	return reports, outcomes
}

// sendOutbox sends reports before outcomes, so that a job's last delta precedes its final state.
func (inv *invocation) sendOutbox(ctx context.Context) {
	for {
		select {
		case <-inv.outbox.filled:
		case <-ctx.Done():
			return
		}
		reports, outcomes := inv.outbox.take()
		inv.sendReports(ctx, reports)
		for len(outcomes) > 0 {
			count := inv.fitInCall(outcomes)
			inv.sendOutcomes(ctx, outcomes[:count])
			outcomes = outcomes[count:]
		}
	}
}

func (inv *invocation) fitInCall(outcomes []queue.Outcome) (count int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for bytes := 0; count < min(len(outcomes), queue.MaxPerCall) && bytes < bytesPerCall; count++ {
		bytes += len(inv.held[outcomes[count].Ticket].record.Input) + len(outcomes[count].Result)
	}
	return count
}

// sendReports drops what a full Redis refuses: the result has it all.
func (inv *invocation) sendReports(ctx context.Context, reports []queue.Report) {
	for len(reports) > 0 {
		count := 0
		for deltas := 0; count < len(reports) && deltas < deltasPerCall; count++ {
			deltas += 1 + len(reports[count].Deltas)
		}
		_ = insist(ctx, func() error { return inv.worker.Report(ctx, reports[:count]) })
		reports = reports[count:]
	}
}

func (inv *invocation) sendOutcomes(ctx context.Context, outcomes []queue.Outcome) {
	defer inv.release(outcomes)
	var counted []bool
	err := insist(ctx, func() (err error) {
		counted, err = inv.worker.Finish(ctx, inv.credit(len(outcomes)), outcomes)
		return err
	})
	for i, outcome := range outcomes {
		if err != nil {
			slog.Error("could not store an attempt's outcome", "job", outcome.Ticket.JobID(), "error", err)
		} else if !counted[i] {
			slog.Info("an attempt's outcome was refused: its job had moved on", "job", outcome.Ticket.JobID())
		}
	}
}
