// Package rerank is Cohere's reranking, which vLLM, llama-server and others speak too.
package rerank

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

const path = "rerank"

// Protocol is that of llm.rerank.
var Protocol = protocol.Protocol{
	Kind: "llm.rerank", Path: path, Optional: true, Parse: parse,
	Input: reflect.TypeFor[inputShape](), Result: reflect.TypeFor[protocol.Result[outputShape]](),
}

// inputShape has the fields that Sluice reads.
type inputShape struct {
	protocol.Passed
	Model     string     `json:"model"`
	Query     string     `json:"query"`
	Documents []document `json:"documents"`
	TopN      int        `json:"top_n,omitempty" doc:"How many of the best to give; all by default"`
}

type document struct{}

func (document) Forms() []any { return []any{"", protocol.Passed{}} }

type outputShape struct {
	protocol.Passed
	Results []struct {
		protocol.Passed
		Index          int     `json:"index" doc:"The document's position in the request"`
		RelevanceScore float64 `json:"relevance_score"`
	} `json:"results" doc:"Best first"`
	Usage *protocol.Usage `json:"usage,omitempty"`
}

type request struct {
	protocol.Input
	documents int
}

func parse(input json.RawMessage) (_ protocol.Request, err error) {
	var r request
	if r.Input, err = protocol.ParseInput(path, input); err != nil {
		return nil, err
	}
	var documents []json.RawMessage
	switch {
	case loose.Blank(r.Value("query")):
		return nil, job.Invalid("query", "is required: the text that the documents are ranked for")
	case r.Has("top_n") && r.Count("top_n") == 0 && string(r.Fields["top_n"]) != "0":
		return nil, job.Invalid("top_n", "must be a whole number, or left out for all")
	case loose.AsString(r.Value("documents")) == protocol.StandIn:
		return r, nil // The worker checks the list that takes its place.
	case json.Unmarshal(r.Fields["documents"], &documents) != nil || len(documents) == 0:
		return nil, job.Invalid("documents", "must be an array of one text or more")
	}
	r.documents = len(documents)
	return r, nil
}

func (request) Streams() bool { return false }

// Body leaves out a top_n of 0, which is all to vLLM and none to llama-server.
func (r request) Body(model string, _ config.Provider) ([]byte, error) {
	if _, given := r.Fields["top_n"]; given && r.Count("top_n") == 0 {
		return r.With(model, map[string]any{"top_n": nil})
	}
	return r.With(model, nil)
}

// Estimate counts the query once for each document, as the model reads it. Some servers send the documents back.
func (r request) Estimate() protocol.Estimate {
	return protocol.Estimate{
		PromptTokens: max(r.documents, 1)*protocol.ContentTokens(r.Value("query")) + protocol.ValueTokens(r.Value("documents")),
		ReplyBytes:   len(r.Fields["documents"]),
	}
}

func (r request) Read(reply protocol.Reply) (protocol.Answer, error) {
	text, ranking, err := protocol.ReadObject(reply.Body)
	if err != nil {
		return protocol.Answer{}, err
	}
	results := loose.AsArray(ranking["results"])
	// The second is where Cohere counts tokens.
	counted := cmp.Or(protocol.CountedUsage(ranking["usage"]), protocol.CountedUsage(loose.At(ranking, "meta", "tokens")))
	answer := protocol.Answer{Counted: counted, Begun: len(results) > 0}
	if protocol.ErrorIn(ranking) != nil {
		return answer, &protocol.Refusal{Body: text}
	}
	if len(results) == 0 || !r.areSound(results) {
		return answer, protocol.Lacking("answered without results that each have a document's index and a relevance_score")
	}
	slices.SortStableFunc(results, func(a, b any) int { return cmp.Compare(scoreOf(b), scoreOf(a)) })
	ranking["results"] = results[:min(len(results), cmp.Or(r.Count("top_n"), len(results)))]
	answer.Output, err = strictjson.Encode(ranking)
	return answer, err
}

func (r request) areSound(results []any) bool {
	seen := make([]bool, r.documents)
	for _, result := range results {
		index, err := strconv.Atoi(loose.AsText(loose.At(result, "index")))
		if err != nil || index < 0 || index >= len(seen) || seen[index] || math.IsNaN(scoreOf(result)) {
			return false
		}
		seen[index] = true
	}
	return true
}

// scoreOf gives NaN for a result that has none.
func scoreOf(result any) float64 {
	number, _ := loose.At(result, "relevance_score").(json.Number)
	score, err := number.Float64()
	if err != nil {
		return math.NaN()
	}
	return score
}
