// Package embed is OpenAI's embeddings, as its many servers speak it.
package embed

import (
	"cmp"
	"encoding/json"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	path = "embeddings"
	// usualDimensions and usualNumberBytes are those of OpenAI's small model.
	usualDimensions, usualNumberBytes = 1536, 13
)

// Protocol is that of llm.embed.
var Protocol = protocol.Protocol{Kind: "llm.embed", Path: path, Optional: true, Parse: parse}

type request struct {
	protocol.Input
	input any
}

func parse(input json.RawMessage) (_ protocol.Request, err error) {
	var r request
	if r.Input, err = protocol.ParseInput(path, input); err != nil {
		return nil, err
	}
	switch r.input = r.Value("input"); r.input.(type) {
	case nil:
		return nil, job.Invalid("input", "is required: the text to embed, or an array of texts")
	case string, []any:
	default:
		return nil, job.Invalid("input", "must be a string or an array")
	}
	if loose.Blank(r.input) {
		return nil, job.Invalid("input", "must not be empty")
	}
	return r, nil
}

func (request) Streams() bool { return false }

func (r request) Body(model string, _ config.Provider) ([]byte, error) { return r.With(model, nil) }

func (r request) Estimate() protocol.Estimate {
	_, vectors := r.vectors()
	dimensions := min(cmp.Or(loose.AsCount(r.Value("dimensions")), usualDimensions), maxOutputBytes)
	return protocol.Estimate{
		PromptTokens: max(protocol.ContentTokens(r.input), 1),
		ReplyBytes:   min(vectors*dimensions*usualNumberBytes, maxOutputBytes),
	}
}

// vectors is how many the reply may have. An array of numbers is one text's tokens,
// and one of objects may be the parts of one input.
func (r request) vectors() (least, most int) {
	items := loose.AsArray(r.input)
	if len(items) == 0 {
		return 1, 1
	}
	switch items[0].(type) {
	case json.Number:
		return 1, 1
	case loose.Object:
		return 1, len(items)
	}
	return len(items), len(items)
}
