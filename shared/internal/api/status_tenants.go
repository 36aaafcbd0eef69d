package api

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	register(route{
		pattern: "GET /v1/tenants", summary: "Rank the tenants by backlog or by today's tokens", allow: readers,
		handle: (*call).listTenantLoads, reply: tenantLoadList{},
		query: []parameter{
			{"sort", "backlog (the default) lists those with unfinished jobs; tokens lists those that used any today"},
			{"tenant", "Only this one"},
			{"limit", "The page's size: 25 by default, at most 100"},
			{"cursor", "The next_cursor of the page before"},
		},
	})
}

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
}

func (c *call) listTenantLoads() error {
	now, err := c.jobs.Queue.Now(c.ctx)
	if err != nil {
		return err
	}
	tenants, next, err := c.pageOfTenants(now)
	if err != nil {
		return err
	}
	usage, err := c.jobs.Queue.Usage(c.ctx, now, tenants)
	if err != nil {
		return err
	}
	tokens := map[string]int64{}
	for _, used := range usage {
		tokens[used.Tenant] += used.PromptTokens + used.CompletionTokens
	}
	list := tenantLoadList{Tenants: make([]tenantLoad, len(tenants)), NextCursor: next}
	for i, tenant := range tenants {
		queues, err := c.jobs.Queue.Queues(c.ctx, tenant)
		if err != nil {
			return err
		}
		list.Tenants[i] = tenantLoad{Tenant: tenant, TokensToday: tokens[tenant], DailyTokens: c.jobs.DailyTokens(tenant)}
		for _, status := range queues {
			list.Tenants[i].add(status)
		}
	}
	return c.reply(http.StatusOK, list)
}

func (l *tenantLoad) add(status queue.Status) {
	l.Counts.Queued += status.Counts.Queued
	l.Counts.Running += status.Counts.Running
	l.Counts.Done += status.Counts.Done
	l.Counts.Failed += status.Counts.Failed
	l.Counts.Cancelled += status.Counts.Cancelled
	l.OldestQueuedSeconds = max(l.OldestQueuedSeconds, status.OldestWait.Seconds())
}

func (c *call) pageOfTenants(now time.Time) (tenants []string, next string, err error) {
	limit, err := c.intQuery("limit", 25, 1, queue.MaxPerCall)
	if err != nil {
		return nil, "", err
	}
	offset, err := c.intQuery("cursor", 0, 0, 1<<30)
	if err != nil {
		return nil, "", job.Invalid("cursor", "is not a next_cursor of this list")
	}
	sort := c.query.Get("sort")
	if sort != "" && sort != "backlog" && sort != "tokens" {
		return nil, "", job.Invalid("sort", "must be backlog or tokens")
	}
	if only, err := c.tenantFilter(c.query.Get("tenant")); err != nil || only != queue.AnyTenant {
		return []string{only}, "", err
	}
	if sort == "tokens" {
		tenants, err = c.jobs.Queue.TenantsByTokens(c.ctx, now, offset, limit+1)
	} else {
		tenants, err = c.jobs.Queue.TenantsByBacklog(c.ctx, offset, limit+1)
	}
	if len(tenants) > limit {
		tenants, next = tenants[:limit], strconv.Itoa(offset+limit)
	}
	return tenants, next, err
}
