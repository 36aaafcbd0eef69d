package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type tenantLoadList struct {
	Tenants    []tenantLoad `json:"tenants"`
	NextCursor string       `json:"next_cursor,omitempty"`
}

type tenantLoad struct {
	Tenant              string       `json:"tenant"`
	Counts              queue.Counts `json:"counts" doc:"Over all queues"`
	OldestQueuedSeconds float64      `json:"oldest_queued_seconds"`
	TokensToday         int64        `json:"tokens_today" doc:"Since midnight UTC"`
	DailyTokens         int          `json:"daily_tokens,omitempty" doc:"Its quota, if it has one"`
	DailyBudgetUSD      *float64     `json:"daily_budget_usd,omitempty"`
	MonthlyBudgetUSD    *float64     `json:"monthly_budget_usd,omitempty"`
	SpentTodayUSD       float64      `json:"spent_today_usd" doc:"By the calls that have a price"`
	SpentThisMonthUSD   float64      `json:"spent_this_month_usd"`
	ReservedUSD         float64      `json:"reserved_usd" doc:"The most that its calls in flight can add"`
	Known               bool         `json:"known" doc:"It has jobs, a plan, tokens today or spending this month. Any other name gives zeros"`
}

func (s *server) listTenantLoads(c *web.Call) error {
	now, err := s.Queue.Now(c.Ctx)
	if err != nil {
		return err
	}
	tenants, next, err := s.pageOfTenants(c, now)
	if err != nil {
		return err
	}
	usage, err := s.Queue.Usage(c.Ctx, now, tenants)
	if err != nil {
		return err
	}
	tokens := map[string]int64{}
	for _, used := range usage {
		tokens[used.Tenant] += used.PromptTokens + used.CompletionTokens
	}
	list := tenantLoadList{Tenants: make([]tenantLoad, len(tenants)), NextCursor: next}
	for i, tenant := range tenants {
		queues, err := s.Queue.Queues(c.Ctx, tenant)
		if err != nil {
			return err
		}
		account, err := s.Queue.Account(c.Ctx, tenant)
		if err != nil {
			return err
		}
		list.Tenants[i] = tenantLoad{
			Tenant: tenant, TokensToday: tokens[tenant], DailyTokens: account.Quota,
			SpentTodayUSD: account.SpentToday.USD(), SpentThisMonthUSD: account.SpentThisMonth.USD(), ReservedUSD: account.Reserved.USD(),
			DailyBudgetUSD: money.InUSD(account.DailyBudget), MonthlyBudgetUSD: money.InUSD(account.MonthlyBudget),
			Known: tokens[tenant] > 0 || account.SpentThisMonth > 0 || !reflect.ValueOf(account.Plan).IsZero(),
		}
		for _, status := range queues {
			list.Tenants[i].add(status)
		}
	}
	return c.Reply(http.StatusOK, list)
}

func (l *tenantLoad) add(status queue.Status) {
	l.Known = l.Known || status.Counts != queue.Counts{}
	l.Counts.Queued += status.Counts.Queued
	l.Counts.Running += status.Counts.Running
	l.Counts.Done += status.Counts.Done
	l.Counts.Failed += status.Counts.Failed
	l.Counts.Cancelled += status.Counts.Cancelled
	l.OldestQueuedSeconds = max(l.OldestQueuedSeconds, status.OldestWait.Seconds())
}

func (s *server) pageOfTenants(c *web.Call, now time.Time) (tenants []string, next string, err error) {
	limit, err := c.IntQuery("limit", 25, 1, queue.MaxPerCall)
	if err != nil {
		return nil, "", err
	}
	offset, err := c.IntQuery("cursor", 0, 0, 1<<30)
	if err != nil {
		return nil, "", job.Invalid("cursor", "is not a next_cursor of this list")
	}
	ranked := map[string]func(context.Context, time.Time, int, int) ([]string, error){
		"backlog": func(ctx context.Context, _ time.Time, offset, count int) ([]string, error) {
			return s.Queue.TenantsByBacklog(ctx, offset, count)
		},
		"tokens": s.Queue.TenantsByTokens, "quota": s.Queue.TenantsByQuota, "spending": s.Queue.TenantsBySpending,
	}[cmp.Or(c.Query.Get("sort"), "backlog")]
	if ranked == nil {
		return nil, "", job.Invalid("sort", "must be backlog, tokens, quota or spending")
	}
	if only, err := c.TenantFilter(c.Query.Get("tenant")); err != nil || only != store.AnyTenant {
		return []string{only}, "", err
	}
	tenants, err = ranked(c.Ctx, now, offset, limit+1)
	if len(tenants) > limit {
		tenants, next = tenants[:limit], strconv.Itoa(offset+limit)
	}
	return tenants, next, err
}
