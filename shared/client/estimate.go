package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluiceq/sluice/shared/job"
)

// Estimate is what lines would cost if each took one call.
type Estimate struct {
	Lines        int `json:"lines"`
	LLMLines     int `json:"llm_lines"`
	PromptTokens int `json:"prompt_tokens"`
	// PromptUSD is for the priced lines' prompts alone, and MostUSD adds each answer at its limit. Both are nil if no line has a price.
	PromptUSD *float64 `json:"prompt_usd,omitempty"`
	MostUSD   *float64 `json:"most_usd,omitempty"`
	// UnpricedLines are LLM lines that have no price. OpenLines have one, but no limit to their answers, which MostUSD leaves out.
	UnpricedLines int `json:"unpriced_lines"`
	OpenLines     int `json:"open_lines"`
	// EconomyLines would go through their provider's Batch API, and are priced so.
	EconomyLines int `json:"economy_lines"`
}

func (e *Estimate) add(part Estimate) {
	e.Lines, e.LLMLines, e.PromptTokens = e.Lines+part.Lines, e.LLMLines+part.LLMLines, e.PromptTokens+part.PromptTokens
	e.UnpricedLines, e.OpenLines = e.UnpricedLines+part.UnpricedLines, e.OpenLines+part.OpenLines
	e.EconomyLines += part.EconomyLines
	e.PromptUSD, e.MostUSD = sumUSD(e.PromptUSD, part.PromptUSD), sumUSD(e.MostUSD, part.MostUSD)
}

func sumUSD(a, b *float64) *float64 {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

// EstimateBatch checks and prices lines of any size, a part at a time, and stores nothing. An *Error lists the bad lines.
func (c *Client) EstimateBatch(ctx context.Context, lines io.Reader, options BatchOptions) (sum Estimate, err error) {
	reader, before := bufio.NewReader(lines), 0
	var part []byte
	for ended := false; !ended; {
		line, err := reader.ReadBytes('\n')
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return sum, err
		}
		if len(part)+len(line) > inlineBytes {
			if err := c.estimatePart(ctx, part, before, options, &sum); err != nil {
				return sum, err
			}
			before, part = before+bytes.Count(part, []byte("\n")), nil
		}
		part = append(part, line...)
	}
	err = c.estimatePart(ctx, part, before, options, &sum)
	return sum, err
}

func (c *Client) estimatePart(ctx context.Context, part []byte, linesBefore int, options BatchOptions, sum *Estimate) error {
	if len(bytes.TrimSpace(part)) == 0 {
		return nil
	}
	var estimate Estimate
	err := c.postLines(ctx, "/v1/batches/estimate"+options.query(), nil, part, &estimate)
	if refusal, ok := errors.AsType[*Error](err); ok && len(refusal.Lines) > 0 && linesBefore > 0 {
		for i := range refusal.Lines {
			refusal.Lines[i].Line += linesBefore
		}
		first := refusal.Lines[0]
		refusal.Detail = fmt.Sprintf("line %d: %v", first.Line, &job.FieldError{Field: first.Field, Message: first.Message})
	}
	sum.add(estimate)
	return err
}
