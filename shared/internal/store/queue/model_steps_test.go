package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// stepAny has any attempt, stale or not, take one of a few steps, so that later runs meet them again.
func (m *model) stepAny() {
	if len(m.attempts) == 0 {
		return
	}
	a, number := recent(m, m.attempts), fmt.Sprint(m.random.IntN(2))
	if !slices.Contains(m.ids, a.ID) || a.Money.Reserved > 0 { // A callback, a loader, or a call to a model.
		return
	}
	step := pick(m,
		valueStep("value"+number, fmt.Sprintf("%q", a.ticket)), sleepStep("sleep"+number, pick(m, 0, 3*time.Second)),
		signalStep("signal"+number, "go", pick(m, 5*time.Second, 20*time.Second)), m.anyCall(a, "call"+number), m.anyCall(a, "call"+number),
	)
	if m.oneIn(3) {
		step.Folder = "jobs/" + a.ID + "/"
		step.File = step.Folder + NewID() + "/file"
	}
	before, _ := m.Get(background, store.AnyTenant, a.ID)
	if _, err := a.try(step); !m.allowed(err) {
		return
	}
	after := m.get(a.ID)
	if after.StepCount != before.StepCount {
		m.equal(before.ticket, a.ticket)
	}
	for _, child := range step.Children {
		if _, err := m.Get(background, store.AnyTenant, child.ID); err == nil {
			m.ids, m.parents[child.ID] = append(m.ids, child.ID), a.ID
		}
	}
	if before.ticket == a.ticket {
		delete(m.billed, a.ID)
	}
}

func (m *model) anyCall(a attempt, name string) NewStep {
	children := numbered(m.random.IntN(3), NewJob{Tenant: a.Tenant, Keep: 24 * time.Hour, Deadline: time.Hour})
	for i := range children {
		children[i].Spec.OrderKey, children[i].MaxAttempts = pick(m, "", "", "c", "k"), pick(m, 1, 3)
		children[i].Tokens, children[i].Model = pick(m, 0, modelTokens), "m"
		if m.oneIn(4) {
			children[i].After = []string{recent(m, m.attempts).ID}
		}
	}
	return callStep(name, children...)
}

func (m *model) signalAny() {
	if len(m.attempts) > 0 {
		m.signals++
		m.allowed(m.signal(recent(m, m.attempts).ID, "go", "", fmt.Sprint(m.signals)))
	}
}

// isErased says whether a job has been deleted, or one of those that it is a child of.
func (m *model) isErased(id string) bool {
	return id != "" && (m.deleted[id] || m.isErased(m.parents[id]))
}

// auditSteps wants no finished value to change, no signal taken twice, and no call finished before its children.
func (m *model) auditSteps(record Record) {
	steps, err := m.Steps(background, record, true)
	m.must(err)
	m.equal(len(steps), record.StepCount)
	var payloads []string
	for _, step := range steps {
		key, value := record.ID+" "+step.Name, string(step.Value)
		if earlier, seen := m.values[key]; seen {
			m.equal([]any{value, step.FinishedAt.IsZero()}, []any{earlier, false})
		} else if step.Type != "call" && !step.FinishedAt.IsZero() {
			m.values[key] = value
		}
		if strings.Contains(value, "payload") {
			m.equal(slices.Contains(payloads, value), false)
			payloads = append(payloads, value)
		}
		for _, id := range step.Children {
			if child, err := m.Get(background, store.AnyTenant, id); err == nil && !step.FinishedAt.IsZero() {
				m.equal(child.State.Final(), true)
			}
		}
	}
}
