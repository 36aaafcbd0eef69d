package queue

import (
	"context"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// MostSpansTaken is the most that one TakeSpans gives.
const MostSpansTaken = 500

var takeSpansScript = load("take_spans")

// Span is a traced job's wait or, if it has a Ticket, an attempt with the wait for dispatch before it.
type Span struct {
	Trace, Job, Kind, Queue, Tenant string
	Since, Until                    time.Time
	// Reason is what held the job as the wait began, or empty if that is not known.
	Reason job.Reason
	// Outcome is an attempt's, or the error's code of a job that ended in its wait.
	Outcome string

	Ticket  Ticket
	Started time.Time
	Attempt int
}

// TakeSpans removes and gives the oldest that lua/lib/spans.lua has noted.
func (s *Store) TakeSpans(ctx context.Context) (spans []Span, err error) {
	answer, err := s.run(ctx, takeSpansScript, MostSpansTaken)
	for i := range answer {
		var noted struct {
			Span
			Since, Until, Started int64
		}
		if readLine(answer.text(i), &noted) {
			span := noted.Span
			span.Tenant, span.Since, span.Until, span.Started = store.Unescape(span.Tenant), timeAt(noted.Since), timeAt(noted.Until), timeAt(noted.Started)
			spans = append(spans, span)
		}
	}
	return spans, err
}

// IsRemote says whether the ticket is for a remote worker.
func (t Ticket) IsRemote() bool {
	parts := strings.SplitN(string(t), ":", 4)
	return len(parts) == 4 && strings.HasPrefix(parts[2], string(remote))
}
