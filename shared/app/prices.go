package app

import (
	"cmp"
	"math"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

func pricesOf(file config.File) (prices []queue.Price) {
	// Dollars for a million tokens are millionths for one.
	perToken := func(usd *float64) int64 { return int64(math.Round(*usd * 1e6)) }
	for _, provider := range names(file.Providers) {
		for _, model := range names(file.Providers[provider].Prices) {
			given := file.Providers[provider].Prices[model]
			if given.Input == nil {
				continue
			}
			price := queue.Price{
				Queue: provider, Model: model, MaxOutput: given.MaxOutput,
				Input: perToken(given.Input), CachedInput: perToken(cmp.Or(given.CachedInput, given.Input)),
			}
			if given.Output != nil {
				price.Output = new(perToken(given.Output))
			}
			prices = append(prices, price)
		}
	}
	return prices
}
