package queue

import (
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestOnlyATracedJobThatWaitsLeavesASpanAndOneThatNobodyTakesIsDropped(t *testing.T) {
	onEachServer(t, func(r *rig) {
		waitOut := func(traced bool, delay time.Duration) string {
			r.sweep()
			id := r.submit(NewJob{Trace: "trace", Traced: traced, Spec: Spec{Delay: job.Duration(delay)}})
			r.pass(time.Second)
			r.drain()
			kit.Must(r.Sweep(background, AsReaper))
			return id
		}
		waitOut(false, time.Second)
		waitOut(true, 0)
		created := r.get(waitOut(true, time.Second)).CreatedAt
		spans := kit.Must(r.TakeSpans(background))
		if len(spans) != 1 || spans[0].Reason != job.ReasonScheduled || !spans[0].Since.Equal(created) || spans[0].Until.Sub(created) != time.Second {
			r.t.Errorf("got %+v", spans)
		}

		waitOut(true, time.Second)
		r.now = r.now.Add(time.Hour)
		kit.Must(r.Sweep(background, AsReaper))
		r.equal(len(kit.Must(r.TakeSpans(background))), 0)
	})
}

// checkSpans takes them all. A job is in one wait or one attempt at a time.
func (m *model) checkSpans() {
	ended := map[string]time.Time{}
	for spans := kit.Must(m.TakeSpans(background)); len(spans) > 0; spans = kit.Must(m.TakeSpans(background)) {
		for _, span := range spans {
			if span.Since.Before(ended[span.Job]) || span.Until.Before(span.Since) {
				m.t.Errorf("%+v overlaps what ended at %s", span, ended[span.Job])
			}
			ended[span.Job] = span.Until
		}
	}
	if len(ended) == 0 {
		m.t.Error("no job has a span")
	}
}
