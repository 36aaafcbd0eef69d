package api

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strings"
	"unicode"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxPlanModels = 200
	// maxPlanModelBytes is under the length to which a job's record cuts a model's name.
	maxPlanModelBytes = 190
)

// plan leaves unlimited whatever it does not have.
type plan struct {
	DailyTokens       *int         `json:"daily_tokens,omitempty" doc:"In place of the configured quota. 0 means none"`
	DailyBudgetUSD    *float64     `json:"daily_budget_usd,omitempty" doc:"For a UTC day, up to 1,000,000. 0 allows only what is priced at zero"`
	MonthlyBudgetUSD  *float64     `json:"monthly_budget_usd,omitempty" doc:"For a UTC month, up to 1,000,000"`
	RequestsPerMinute int          `json:"requests_per_minute,omitempty" doc:"How many of its jobs' attempts start, over all queues, callbacks and batch loaders aside. The others wait with tenant_limit"`
	Models            []string     `json:"models,omitzero" doc:"The only names that its LLM jobs may ask for, before any route: up to 200, with no patterns. Others get model_not_allowed"`
	MaxPriority       job.Priority `json:"max_priority,omitempty" enum:"high,normal,low" doc:"A submit above it gets priority_not_allowed. A child or a queued job runs at this one"`
}

type accountView struct {
	Tenant string `json:"tenant"`
	plan
	SpentTodayUSD     float64 `json:"spent_today_usd" doc:"By the calls that have a price"`
	SpentThisMonthUSD float64 `json:"spent_this_month_usd"`
	ReservedUSD       float64 `json:"reserved_usd" doc:"The most that its calls in flight can add"`
}

func (p plan) checked() (queue.Plan, error) {
	daily, badDaily := money.Limit("daily_budget_usd", p.DailyBudgetUSD)
	monthly, badMonthly := money.Limit("monthly_budget_usd", p.MonthlyBudgetUSD)
	stored := queue.Plan{
		DailyTokens: p.DailyTokens, DailyBudget: daily, MonthlyBudget: monthly,
		RequestsPerMinute: p.RequestsPerMinute, Models: p.Models, MaxPriority: p.MaxPriority,
	}
	return stored, cmp.Or(
		checkCount("daily_tokens", *cmp.Or(p.DailyTokens, new(0))), badDaily, badMonthly,
		checkCount("requests_per_minute", p.RequestsPerMinute), checkModels(p.Models), submit.CheckPriority("max_priority", p.MaxPriority),
	)
}

func checkCount(field string, count int) error {
	if count < 0 || count > math.MaxInt32 {
		return job.Invalid(field, "must be from 0 to %d", math.MaxInt32)
	}
	return nil
}

func checkModels(names []string) error {
	if len(names) > maxPlanModels {
		return job.Invalid("models", "has more than %d names", maxPlanModels)
	}
	for i, name := range names {
		switch field := fmt.Sprintf("models[%d]", i); {
		case name == "" || name != strings.TrimSpace(name) || len(name) > maxPlanModelBytes || strings.ContainsFunc(name, unicode.IsControl):
			return job.Invalid(field, "must be a model's name: 1 to %d bytes on one line, with no space around it", maxPlanModelBytes)
		case strings.Contains(name, "*"):
			return job.Invalid(field, "is no pattern: write each name out, or leave models out to allow all")
		}
	}
	return nil
}

func (s *server) getAccount(c *web.Call) error {
	tenant, err := c.TenantFilter(c.R.PathValue("tenant"))
	if err != nil {
		return err
	}
	account, err := s.Queue.Account(c.Ctx, tenant)
	if err != nil {
		return err
	}
	return replyAccount(c, tenant, account)
}

func (s *server) putPlan(c *web.Call) error {
	var asked *plan
	tenant, err := c.TenantFilter(c.R.PathValue("tenant"))
	if err = cmp.Or(err, c.Decode(&asked)); err != nil {
		return err
	}
	if asked == nil {
		return job.Invalid("", "must be an object: send {} to lift every limit")
	}
	stored, err := asked.checked()
	if err != nil {
		return err
	}
	account, err := s.Queue.PutPlan(c.Ctx, tenant, stored)
	if err != nil {
		return err
	}
	c.Log(slog.LevelInfo, "plan set", "tenant", tenant)
	return replyAccount(c, tenant, account)
}

func replyAccount(c *web.Call, tenant string, a queue.Account) error {
	return c.Reply(http.StatusOK, accountView{
		Tenant: tenant, SpentTodayUSD: a.SpentToday.USD(), SpentThisMonthUSD: a.SpentThisMonth.USD(), ReservedUSD: a.Reserved.USD(),
		plan: plan{
			DailyTokens: a.DailyTokens, DailyBudgetUSD: money.InUSD(a.DailyBudget), MonthlyBudgetUSD: money.InUSD(a.MonthlyBudget),
			RequestsPerMinute: a.RequestsPerMinute, Models: a.Models, MaxPriority: a.MaxPriority,
		},
	})
}
