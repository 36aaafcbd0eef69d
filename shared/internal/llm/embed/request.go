// Package embed is OpenAI's embeddings, as its many servers speak it.
package embed

import (
	"cmp"
	"encoding/json"
	"reflect"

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
var Protocol = protocol.Protocol{
	Kind: "llm.embed", Path: path, Optional: true, InBatch: true, Parse: parse,
	Input: reflect.TypeFor[inputShape](), Result: reflect.TypeFor[protocol.Result[outputShape]](),
}

type request struct {
	protocol.Input
	// least and most are how many vectors the reply may have.
	least, most int
}

func parse(input json.RawMessage) (_ protocol.Request, err error) {
	r := request{least: 1, most: 1}
	if r.Input, err = protocol.ParseInput(path, input); err != nil {
		return nil, err
	}
	var items []json.RawMessage
	switch given := r.Fields["input"]; {
	case !r.Has("input"):
		return nil, job.Invalid("input", "is required: the text to embed, or an array of texts")
	case given[0] == '"' && len(given) > len(`""`):
	case given[0] != '"' && json.Unmarshal(given, &items) != nil:
		return nil, job.Invalid("input", "must be a string or an array")
	case len(items) == 0:
		return nil, job.Invalid("input", "must not be empty")
	// Objects may be the parts of one input, and numbers are one text's tokens.
	case items[0][0] == '{':
		r.most = len(items)
	case items[0][0] == '"' || items[0][0] == '[':
		r.least, r.most = len(items), len(items)
	}
	return r, nil
}

func (request) Streams() bool { return false }

func (r request) Body(model string, _ config.Provider) ([]byte, error) { return r.With(model, nil) }

func (r request) Estimate() protocol.Estimate {
	dimensions := min(cmp.Or(loose.AsCount(r.Value("dimensions")), usualDimensions), maxOutputBytes)
	return protocol.Estimate{
		PromptTokens: max(protocol.ContentTokens(r.Value("input")), 1),
		ReplyBytes:   min(r.most*dimensions*usualNumberBytes, maxOutputBytes),
		Texts:        r.most,
	}
}
