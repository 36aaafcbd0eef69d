package api

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type usagePage struct {
	Usage       []usageRow `json:"usage" doc:"Newest day first, and within a day the heaviest tenant first"`
	DailyTokens int        `json:"daily_tokens,omitempty" doc:"The quota, if the request is about one tenant that has one"`
	NextCursor  string     `json:"next_cursor,omitempty"`
}

type usageRow struct {
	Day               string `json:"day" doc:"In UTC, as 2026-01-31"`
	Tenant            string `json:"tenant"`
	Model             string `json:"model" doc:"The name that was sent to the provider"`
	Requests          int64  `json:"requests"`
	EstimatedRequests int64  `json:"estimated_requests" doc:"Those of the requests whose tokens are an estimate"`
	PromptTokens      int64  `json:"prompt_tokens"`
	CompletionTokens  int64  `json:"completion_tokens"`
	TotalTokens       int64  `json:"total_tokens"`
	CachedTokens      int64  `json:"cached_tokens" doc:"Among the prompt's"`
	ReasoningTokens   int64  `json:"reasoning_tokens" doc:"Among the completion's"`
	job.Cost
}

// usageCursor is a day, and how many of its tenants have been given.
type usageCursor struct {
	day    time.Time
	offset int
}

func (s *server) getUsage(c *web.Call) error {
	tenant, err := c.TenantFilter(c.Query.Get("tenant"))
	if err != nil {
		return err
	}
	room, err := c.IntQuery("limit", 100, 1, 500)
	if err != nil {
		return err
	}
	from, at, err := usageDays(c)
	if err != nil {
		return err
	}
	page := usagePage{Usage: []usageRow{}}
	if tenant != store.AnyTenant {
		account, err := s.Queue.Account(c.Ctx, tenant)
		if err != nil {
			return err
		}
		page.DailyTokens = account.Quota
	}
	for room > 0 && !at.day.Before(from) {
		tenants := []string{tenant}
		if tenant == store.AnyTenant {
			// One more than fits shows whether the day goes on.
			if tenants, err = s.Queue.TenantsByTokens(c.Ctx, at.day, at.offset, room+1); err != nil {
				return err
			}
		}
		next := usageCursor{day: at.day.AddDate(0, 0, -1)}
		if len(tenants) > room {
			tenants, next = tenants[:room], usageCursor{at.day, at.offset + room}
		}
		used, err := s.Queue.Usage(c.Ctx, at.day, tenants)
		if err != nil {
			return err
		}
		for _, u := range used {
			page.Usage = append(page.Usage, usageRow{
				Day: u.Day.Format(time.DateOnly), Tenant: u.Tenant, Model: u.Model, Requests: u.Requests, EstimatedRequests: u.Estimated,
				PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens, TotalTokens: u.PromptTokens + u.CompletionTokens,
				CachedTokens: u.CachedTokens, ReasoningTokens: u.ReasoningTokens, Cost: u.Money.Shown(),
			})
		}
		at, room = next, room-len(tenants)
	}
	if !at.day.Before(from) {
		page.NextCursor = fmt.Sprintf("%s_%d", at.day.Format(time.DateOnly), at.offset)
	}
	return c.Reply(http.StatusOK, page)
}

// usageDays gives the earliest day to read and where to begin, within the days that are kept.
func usageDays(c *web.Call) (from time.Time, at usageCursor, err error) {
	today := time.Now().UTC().Truncate(24 * time.Hour)
	if at.day, err = dayQuery(c, "to", today); err != nil {
		return from, at, err
	}
	if from, err = dayQuery(c, "from", at.day); err != nil {
		return from, at, err
	}
	if from.After(at.day) {
		return from, at, job.Invalid("from", "is after to, which is %s", at.day.Format(time.DateOnly))
	}
	if cursor := c.Query.Get("cursor"); cursor != "" {
		day, offsetText, _ := strings.Cut(cursor, "_")
		at.day, err = time.Parse(time.DateOnly, day)
		offset, offsetErr := strconv.ParseUint(offsetText, 10, 30)
		if at.offset = int(offset); err != nil || offsetErr != nil {
			return from, at, job.Invalid("cursor", "is not a next_cursor of this route")
		}
	}
	if at.day.After(today) {
		at = usageCursor{day: today}
	}
	if oldest := today.AddDate(0, 0, -queue.UsageDays); from.Before(oldest) {
		from = oldest
	}
	return from, at, nil
}

func dayQuery(c *web.Call, name string, byDefault time.Time) (time.Time, error) {
	text := c.Query.Get(name)
	if text == "" {
		return byDefault, nil
	}
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return day, job.Invalid(name, "must be a day, such as 2026-01-31")
	}
	return day, nil
}
