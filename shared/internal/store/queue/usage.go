package queue

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// UsageDays is for how many days after its own a day's usage is kept.
const UsageDays = 90

const day = 24 * time.Hour

// DayUsage is what one tenant used of one model on one UTC day.
type DayUsage struct {
	Day                                      time.Time
	Tenant, Model                            string
	Requests, PromptTokens, CompletionTokens int64
	// Estimated is how many of the requests the provider gave no count for.
	Estimated int64
	// CachedTokens are among the prompt's, and ReasoningTokens among the completion's.
	CachedTokens, ReasoningTokens int64
	Money                         money.Sum
}

func dayNumber(on time.Time) string { return strconv.FormatInt(on.UnixMilli()/day.Milliseconds(), 10) }

func (s *Store) usageKey(on time.Time) string { return s.key("usage:" + dayNumber(on)) }

// Usage gives what tenants used on one day: in their order, and then by model.
func (s *Store) Usage(ctx context.Context, on time.Time, tenants []string) ([]DayUsage, error) {
	answers, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.Cmder, error) {
		return s.redis.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, tenant := range tenants {
				pipe.HGetAll(ctx, s.usageKey(on)+":"+store.Escape(tenant))
			}
			return nil
		})
	})
	var usage []DayUsage
	for i, answer := range answers {
		// A field is a model's name behind a letter. r is for requests, e for estimated and u for unpriced ones. p is for
		// prompt tokens, h for cached, c for completion and t for reasoning ones. d is for the cost, and w for its wasted part.
		fields, first := answer.(*redis.MapStringStringCmd).Val(), len(usage)
		for name, requests := range fields {
			if model := name[1:]; name[0] == 'r' {
				usage = append(usage, DayUsage{
					Day: on.UTC().Truncate(day), Tenant: tenants[i], Model: model,
					Requests: integer(requests), PromptTokens: integer(fields["p"+model]), CompletionTokens: integer(fields["c"+model]),
					Estimated: integer(fields["e"+model]), CachedTokens: integer(fields["h"+model]), ReasoningTokens: integer(fields["t"+model]),
					Money: sumOf(fields["d"+model], fields["w"+model], fields["u"+model]),
				})
			}
		}
		slices.SortFunc(usage[first:], func(a, b DayUsage) int { return cmp.Compare(a.Model, b.Model) })
	}
	return usage, err
}

func sumOf(cost, wasted, unpriced string) money.Sum {
	sum := money.Sum{Wasted: money.Amount(integer(wasted)), Unpriced: int(integer(unpriced))}
	if cost != "" {
		sum.Cost = new(money.Amount(integer(cost)))
	}
	return sum
}

// TenantsByTokens ranks the tenants that used tokens on a day, and gives count of them from offset on.
func (s *Store) TenantsByTokens(ctx context.Context, on time.Time, offset, count int) ([]string, error) {
	return s.rankedTenants(ctx, s.usageKey(on), offset, count)
}

// TenantsByQuota is TenantsByTokens for those that have a quota, by the share of it that they have used.
func (s *Store) TenantsByQuota(ctx context.Context, on time.Time, offset, count int) ([]string, error) {
	return s.rankedTenants(ctx, s.key("usage:quota_used:"+dayNumber(on)), offset, count)
}

// TenantsBySpending is TenantsByTokens for what they have spent in that day's month.
func (s *Store) TenantsBySpending(ctx context.Context, on time.Time, offset, count int) ([]string, error) {
	first := on.UTC().AddDate(0, 0, 1-on.UTC().Day())
	return s.rankedTenants(ctx, s.key("usage:spent:"+dayNumber(first)), offset, count)
}
