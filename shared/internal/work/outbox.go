package work

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// These keep each call short.
const (
	deltasPerCall = 1000
	bytesPerCall  = 512 << 10
)

const collectPatience = 5 * time.Millisecond

// outbox holds what has piled up while the last call to Redis was in flight.
// A busy worker makes few calls that way, and an idle one waits for nothing.
type outbox struct {
	mu       sync.Mutex
	reports  []queue.Report
	outcomes []queue.Outcome
	// waiters are told once the reports before them have been sent.
	waiters []chan struct{}
	filled  chan struct{}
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

// awaitReports is for an attempt that is about to give up its lease, without which they are dropped.
func (o *outbox) awaitReports(ctx context.Context) {
	sent := make(chan struct{})
	o.mu.Lock()
	o.waiters = append(o.waiters, sent)
	o.mu.Unlock()
	signal(o.filled)
	select {
	case <-sent:
	case <-ctx.Done():
	}
}

func (o *outbox) take() (reports []queue.Report, waiters []chan struct{}, outcomes []queue.Outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	reports, outcomes, o.reports, o.outcomes = o.reports, o.outcomes, nil, make([]queue.Outcome, 0, len(o.outcomes))
	waiters, o.waiters = o.waiters, nil
	return reports, waiters, outcomes
}

// sendOutbox sends reports before outcomes, so that a job's last delta precedes its final state.
func (inv *invocation) sendOutbox(ctx context.Context) {
	for {
		select {
		case <-inv.outbox.filled:
		case <-ctx.Done():
			return
		}
		reports, waiters, outcomes := inv.outbox.take()
		inv.sendReports(ctx, reports)
		for _, sent := range waiters {
			close(sent)
		}
		for len(outcomes) > 0 {
			count := fitInCall(outcomes)
			if started := inv.sendOutcomes(ctx, outcomes[:count]); started {
				inv.awaitCollecting()
			}
			outcomes = outcomes[count:]
		}
	}
}

func fitInCall(outcomes []queue.Outcome) (count int) {
	for bytes := 0; count < min(len(outcomes), queue.MaxPerCall) && bytes < bytesPerCall; count++ {
		bytes += len(outcomes[count].Result)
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
		if err := insist(ctx, func() error { return inv.worker.Report(ctx, reports[:count]) }); errors.Is(err, store.ErrScript) {
			slog.Error("could not store progress and deltas", "error", err)
		}
		reports = reports[count:]
	}
}

func (inv *invocation) sendOutcomes(ctx context.Context, outcomes []queue.Outcome) (started bool) {
	defer inv.release(outcomes)
	var counted []bool
	err := insist(ctx, func() (err error) {
		counted, started, err = inv.worker.Finish(ctx, inv.credit(outcomes), outcomes)
		return err
	})
	for i, outcome := range outcomes {
		if inv.Traces != nil && (outcome.Suspended || err == nil && counted[i]) {
			inv.traceEnd(outcome)
		}
		if err != nil {
			slog.Error("could not store an attempt's outcome", "job", outcome.Ticket.JobID(), "error", err)
		} else if !counted[i] && !outcome.Suspended {
			slog.Info("an attempt's outcome was refused: its job had moved on", "job", outcome.Ticket.JobID())
		}
	}
	return started
}

func (inv *invocation) traceEnd(outcome queue.Outcome) {
	inv.mu.Lock()
	ended := inv.held[outcome.Ticket]
	inv.mu.Unlock()
	inv.Traces.Ended(ended.record, outcome.Ticket, outcome.Failure, ended.endedAt)
}

// awaitCollecting lets the read of the new jobs go to Redis ahead of the next outcomes. Those
// jobs then run while Redis works, which drains a tenth faster than each waiting for the other in turn.
func (inv *invocation) awaitCollecting() {
	select {
	case <-inv.collecting:
	case <-time.After(collectPatience):
	}
}
