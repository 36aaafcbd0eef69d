package queue

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// Plan is what a tenant may do. What is nil or zero is not limited by it.
type Plan struct {
	// DailyTokens replaces the configured quota, with none if it is zero.
	DailyTokens       *int          `json:"daily_tokens,omitempty"`
	DailyBudget       *money.Amount `json:"daily_budget,omitempty,string"`
	MonthlyBudget     *money.Amount `json:"monthly_budget,omitempty,string"`
	RequestsPerMinute int           `json:"requests_per_minute,omitempty"`
	// Models have no newline in their names.
	Models      []string     `json:"-"`
	MaxPriority job.Priority `json:"-"`
}

// storedPlan is as lua/lib/plans.lua declares it.
type storedPlan struct {
	Plan
	ModelLines    string `json:"models,omitempty"`
	PriorityPlace *int   `json:"max_priority,omitempty"`
}

// Account is a tenant's plan, and how it stands.
type Account struct {
	Plan
	// Quota is its tokens a day, by its plan or else the configuration. Zero means none.
	Quota                                int
	SpentToday, SpentThisMonth, Reserved money.Amount
}

// Account reads one. Every tenant has one.
func (s *Store) Account(ctx context.Context, tenant string) (Account, error) {
	return s.actOnAccount(ctx, tenant, "get")
}

// PutPlan replaces a tenant's plan. It holds at once, also for the jobs that wait.
func (s *Store) PutPlan(ctx context.Context, tenant string, plan Plan) (Account, error) {
	stored := storedPlan{Plan: plan}
	if plan.Models != nil {
		stored.ModelLines = strings.Join(slices.Concat([]string{""}, plan.Models, []string{""}), "\n")
	}
	if plan.MaxPriority != "" {
		stored.PriorityPlace = new(priorityPlace(plan.MaxPriority))
	}
	return s.actOnAccount(ctx, tenant, "put", cmp.Or(writeLine(stored), "{}"))
}

func (s *Store) actOnAccount(ctx context.Context, tenant string, action ...any) (Account, error) {
	answer, err := s.run(ctx, planScript, append([]any{store.Escape(tenant)}, action...)...)
	var stored storedPlan
	if readLine(answer.text(0), &stored); stored.ModelLines != "" {
		stored.Models = slices.AppendSeq([]string{}, strings.FieldsFuncSeq(stored.ModelLines, func(char rune) bool { return char == '\n' }))
	}
	if stored.PriorityPlace != nil {
		stored.MaxPriority = priorities[*stored.PriorityPlace]
	}
	amount := func(i int) money.Amount { return money.Amount(integer(answer.text(i))) }
	return Account{Plan: stored.Plan, Quota: int(integer(answer.text(1))), SpentToday: amount(2), SpentThisMonth: amount(3), Reserved: amount(4)}, err
}

// SetMaxCost changes that of a job or a batch.
func (s *Store) SetMaxCost(ctx context.Context, tenant, id string, most money.Amount) error {
	_, err := restoring(ctx, s, func() (reply, error) {
		answer, err := s.run(ctx, maxCostScript, store.Escape(tenant), id, int64(most))
		return answer, cmp.Or(err, statusError(answer, 0))
	})
	return err
}
