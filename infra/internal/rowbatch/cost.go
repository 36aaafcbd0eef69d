package rowbatch

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluiceq/sluice/shared/client"
)

var english = message.NewPrinter(language.English)

// Rows gives a count with its noun.
func Rows(count int) string {
	if count == 1 {
		return "1 row"
	}
	return english.Sprintf("%d rows", count)
}

// USD shows cents, or two digits of less than ten cents.
func USD(amount float64) string {
	if amount <= 0 || amount >= 0.1 {
		return english.Sprintf("$%.2f", amount)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(amount, 'g', 2, 64), 64)
	return "$" + strconv.FormatFloat(rounded, 'f', -1, 64)
}

// exact rounds a sum to the billionths in which Sluice counts.
func exact(usd float64) float64 { return math.Round(usd*1e9) / 1e9 }

// plus keeps a cost unknown until a part of it is known.
func plus(sum, part *float64) *float64 {
	if part == nil {
		return sum
	} else if sum == nil {
		return part
	}
	return new(exact(*sum + *part))
}

func costOf(batches []client.Batch) (sum *float64) {
	for _, batch := range batches {
		sum = plus(sum, batch.CostUSD)
	}
	return sum
}

// estimate also has every line checked.
func (r *running) estimate(ctx context.Context, lines *jobs, options client.BatchOptions) error {
	estimate, err := r.API.EstimateBatch(ctx, lines.FromStart(), options)
	if err != nil {
		return lines.inRows(err)
	}
	r.Summary.Estimate = &estimate
	r.Note("%s", inWords(estimate))
	if live := estimate.Lines - estimate.EconomyLines; options.Economy && live > 0 {
		r.Note("--economy does not apply to %s, which will run live at the full price. It is for LLM jobs whose provider has batch in the server's configuration.", Rows(live))
	} else if options.Economy && estimate.MostUSD != nil {
		r.Note("That is at the Batch API's price. A row that it does not answer in time runs live, at the full price.")
	}
	if limit := options.MaxCostUSD; limit != nil && estimate.MostUSD != nil && *estimate.MostUSD > *limit {
		r.Note("--max-cost stops it at %s, and any rows that are left then fail.", USD(*limit))
	}
	return nil
}

func inWords(e client.Estimate) string {
	var words string
	switch {
	case e.LLMLines == 0:
		return "No cost is estimated: only LLM jobs have a price."
	case e.PromptUSD == nil || e.MostUSD == nil:
		return english.Sprintf("The cost is unknown, since the server has no price for the model. The prompts are about %d tokens.", e.PromptTokens)
	case e.OpenLines > 0:
		words = fmt.Sprintf("Estimated cost: %s for the prompts, plus the answers, which have no output limit. --max-tokens sets one.", USD(*e.PromptUSD))
	default:
		words = fmt.Sprintf("Estimated cost: %s for the prompts, and up to %s with the answers.", USD(*e.PromptUSD), USD(*e.MostUSD))
	}
	if e.UnpricedLines > 0 {
		words += fmt.Sprintf(" That leaves out %s whose model has no price.", Rows(e.UnpricedLines))
	}
	return words
}
