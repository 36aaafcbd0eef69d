package queue

import (
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

const modelSchedule = "every ten seconds"

// modelBatch is a batch whose loader the model plays. That job never falls due.
type modelBatch struct {
	id, tenant string
	lines      []NewJob
	loaded     int
}

func (m *model) loadAny() {
	if len(m.batches) == 0 || m.oneIn(5) {
		b := &modelBatch{tenant: pick(m, "a", "b")}
		loader := NewJob{Queue: LoadersQueue, Tenant: b.tenant, LoadsBatch: true, MaxCost: m.anyMaxCost(), Spec: Spec{Delay: job.Duration(24 * time.Hour)}}
		b.id = BatchID(m.submit(loader))
		for line := range pick(m, 1, 3, 6) {
			j := NewJob{ID: LineID(b.id, line+1), Tenant: b.tenant, MaxAttempts: 1, Keep: 24 * time.Hour, Tokens: pick(m, 0, modelTokens), Model: "m"}
			j.Spec.OrderKey = pick(m, "", "k", "k")
			b.lines = append(b.lines, filled(j))
		}
		m.batches = append(m.batches, b)
		return
	}
	b := recent(m, m.batches)
	// A loader that was given up may send lines again.
	m.load(b, max(b.loaded-pick(m, 0, 0, 1), 0), pick(m, 1, 2))
}

func (m *model) load(b *modelBatch, from, count int) {
	lines := slices.Clone(b.lines[from:min(from+count, len(b.lines))])
	if len(lines) == 0 || !m.allowed(m.SubmitLines(background, b.id, from+1, len(b.lines), lines)) {
		return
	}
	for ; b.loaded < from+len(lines); b.loaded++ {
		m.ids = append(m.ids, b.lines[b.loaded].ID)
	}
}

func (m *model) finishLoading() {
	for _, b := range m.batches {
		m.load(b, b.loaded, len(b.lines))
	}
}

func (m *model) actOnAnyBatch() {
	if len(m.batches) == 0 {
		return
	}
	var err error
	if id := recent(m, m.batches).id; m.oneIn(4) {
		_, err = m.CancelBatch(background, store.AnyTenant, id)
	} else {
		_, err = m.RetryBatch(background, store.AnyTenant, id, "", m.now)
	}
	m.allowed(err)
}

// auditBatches wants each batch to agree with its lines. It gives how many have yet to end.
func (m *model) auditBatches(states map[string]job.State) (unfinished int) {
	for _, b := range m.batches {
		batch, err := m.Batch(background, store.AnyTenant, b.id)
		m.must(err)
		count := map[job.State]int{}
		for _, line := range b.lines[:b.loaded] {
			count[states[line.ID]]++
		}
		m.equal([]any{batch.Loaded, batch.Counts}, []any{b.loaded, Counts{count[job.Queued], count[job.Running], count[job.Done], count[job.Failed], count[job.Cancelled]}})
		if batch.FinishedAt.IsZero() {
			unfinished++
		} else if batch.State == BatchDone {
			m.equal([]int{b.loaded, count[job.Queued] + count[job.Running]}, []int{len(b.lines), 0})
		}
	}
	return unfinished
}

// tickAny puts, deletes or fires the schedule. Two dispatchers race for each tick, and one job must come of it.
func (m *model) tickAny() {
	next := m.now.Add(10 * time.Second)
	switch m.random.IntN(6) {
	case 0:
		m.allowed(m.DeleteSchedule(background, modelSchedule))
	case 1, 2:
		m.must(m.PutSchedule(background, Schedule{Key: modelSchedule, Tenant: "a", Definition: []byte(pick(m, "1", "2")), NextAt: m.now.Add(time.Millisecond)}, nil))
	}
	due, err := m.DueSchedules(background, m.now)
	m.must(err)
	for _, schedule := range due {
		made := 0
		for range 2 {
			j := filled(NewJob{Tenant: "a", Spec: Spec{OrderKey: pick(m, "", "k")}, Keep: 24 * time.Hour})
			if m.allowed(m.SubmitTick(background, schedule, next, j)) {
				made, m.ids = made+1, append(m.ids, j.ID)
			}
		}
		m.equal([]any{made, m.ticks[schedule.NextAt]}, []any{1, false})
		m.ticks[schedule.NextAt] = true
	}
}
