package queue

import (
	"cmp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/job"
)

// modelTokens is what each call of the model uses, and no more than any reserves.
const modelTokens = 50

// planAny gives tenant a any plan. Tenant b keeps the budget that auditMoney holds it to.
func (m *model) planAny() {
	plan := Plan{
		DailyBudget: pick(m, nil, new(500*cent), new(5000*cent)), RequestsPerMinute: pick(m, 0, 0, 30),
		MaxPriority: pick(m, "", job.Normal, job.Low), Models: pick(m, nil, nil, []string{"other"}),
	}
	kit.Must(m.PutPlan(background, "a", plan))
}

func (m *model) anyMaxCost() *money.Amount { return pick(m, nil, nil, new(60*cent), new(600*cent)) }

func (m *model) auditMoney(records []*Record) {
	account := kit.Must(m.Account(background, "b"))
	if account.DailyBudget != nil && account.SpentToday+account.Reserved > *account.DailyBudget {
		m.t.Fatalf("%+v is over its budget", account)
	}
	var used money.Sum
	for _, u := range kit.Must(m.Usage(background, m.now, []string{"b"})) {
		used = used.Plus(u.Money)
	}
	m.equal(*cmp.Or(used.Cost, new(money.Amount)), account.SpentToday)
	for _, record := range records {
		if record != nil && record.MaxCostUSD != nil && record.CostUSD != nil && *record.CostUSD > *record.MaxCostUSD {
			m.t.Fatalf("%s has cost %v of its %v", record.ID, *record.CostUSD, *record.MaxCostUSD)
		}
	}
}
