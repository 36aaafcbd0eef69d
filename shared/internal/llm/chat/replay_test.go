package chat

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

type storedDelta struct {
	text  string
	chunk json.RawMessage
}

// stored gives what a worker keeps of a stream, and the job's output.
func stored(t *testing.T, members []string) (deltas []storedDelta, output json.RawMessage) {
	answer, mended := newAssembly(), mender{}
	for _, member := range members {
		chunk := loose.AsObject(loose.Decode([]byte(`{"id":"c","created":7,"model":"m",` + member + `}`)))
		mended.mend(chunk)
		kit.Check(t, pass(chunk, answer, protocol.Reply{
			Chunk:    func(text string, chunk json.RawMessage) { deltas = append(deltas, storedDelta{text, chunk}) },
			BrokeOff: func(string) error { return nil },
		}))
	}
	output, err := answer.completion()
	kit.Check(t, err)
	return deltas, output
}

// replayed puts together what a client gets when the deltas from lostFrom up to lostTo are missing.
func replayed(deltas []storedDelta, output json.RawMessage, lostFrom, lostTo int) (json.RawMessage, error) {
	replay, client := NewReplay(true), newAssembly()
	var failure error
	receive := func(chunks []protocol.Event, err error) {
		for _, chunk := range chunks {
			client.add(loose.AsObject(loose.Decode(chunk.Data)))
		}
		failure = errors.Join(failure, err)
	}
	for i, delta := range deltas {
		if i < lostFrom || i >= lostTo {
			receive(replay.Add(i+1, delta.text, delta.chunk))
		}
	}
	receive(replay.Finish(output))
	got, err := client.completion()
	return got, errors.Join(failure, err)
}

func TestReplayGivesTheWholeAnswerWhicheverDeltasAreMissing(t *testing.T) {
	t.Parallel()
	deltas, output := stored(t, []string{
		`"choices":[],"prompt_filter_results":[]`,
		`"choices":[{"index":0,"delta":{"role":"assistant","content":""}},{"index":1,"delta":{"role":"assistant"}}]`,
		`"choices":[{"index":0,"delta":{"reasoning_content":"Let me "}}]`,
		`"choices":[{"index":0,"delta":{"reasoning_content":"think."}}]`,
		`"choices":[{"index":0,"delta":{"reasoning_details":[{"type":"text","index":0,"text":"Let "}]}}]`,
		`"choices":[{"index":0,"delta":{"reasoning_details":[{"type":"text","index":0,"text":"me"}]}}]`,
		`"choices":[{"index":0,"delta":{"reasoning_details":[{"type":"text","index":0,"signature":"S"},{"type":"encrypted","data":"D"}]}}]`,
		`"choices":[{"index":0,"delta":{"content":"수문"}}]`,
		`"choices":[{"index":1,"delta":{"content":"A"},"logprobs":{"content":[{"token":"A","logprob":-0.10}]}}]`,
		`"choices":[{"index":0,"delta":{"content":" <&>"}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\""}}]}}]`,
		`"choices":[{"index":1,"delta":{"content":"B"},"logprobs":{"content":[{"token":"B","logprob":-2}]},"finish_reason":"length"}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"id":"b","function":{"name":"g","arguments":"{}"}}]}}]`,
		`"choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}]`,
		`"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":9}`,
	})
	for from := range len(deltas) + 1 {
		for to := from; to <= len(deltas); to++ {
			got, err := replayed(deltas, output, from, to)
			if err != nil || !reflect.DeepEqual(kit.WithoutBlanks(loose.Decode(got)), kit.WithoutBlanks(loose.Decode(output))) {
				t.Fatalf("without deltas %d to %d, got %s, %v\nwant %s", from+1, to, got, err, output)
			}
		}
	}
}

func TestReplayRefusesAnAnswerThatItCannotContinue(t *testing.T) {
	t.Parallel()
	const finish = `"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`
	hello, _ := stored(t, []string{`"choices":[{"index":0,"delta":{"content":"Hello"}}]`})
	_, goodbye := stored(t, []string{`"choices":[{"index":0,"delta":{"content":"Goodbye"}}]`, finish})
	if got, err := replayed(hello, goodbye, 0, 0); !errors.Is(err, protocol.ErrDiverged) {
		t.Errorf("another text gave %s, %v", got, err)
	}
}
