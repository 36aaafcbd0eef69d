package llm

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/respond"
)

const (
	responseStream = `{"model":"gpt-x","input":"Hi","stream":true}`
	created        = `{"type":"response.created","response":{"id":"r"}}`
	messageBegins  = `{"type":"response.output_item.added","item":{"id":"m","type":"message","content":[]}}`
	helloDelta     = `{"type":"response.output_text.delta","item_id":"m","delta":"Hello"}`
	helloItem      = `{"id":"m","type":"message","content":[{"type":"output_text","text":"Hello"}]}`
)

func TestResponseSucceedsOnlyIfItIsWhole(t *testing.T) {
	t.Parallel()
	failed := func(code string) string {
		return `{"type":"response.failed","response":{"status":"failed","output":[],"error":{"code":"` + code + `","message":"no"}}}`
	}
	for _, test := range []struct {
		status      int
		reply, want string
		billed      bool
	}{
		{200, `{"status":"incomplete","output":[` + helloItem + `]}`, "<nil>", true},
		{200, `{"status":"queued","output":[]}`, "reply_cut down unknown", true},
		{200, `{"id":"r"}`, "bad_reply unknown", true},
		{200, sse(created, `{"type":"keepalive"}`, messageBegins, `{"type":"response.output_item.done","item":`+helloItem+`}`, `{"type":"response.completed","response":{"output":[]}}`), "<nil>", true},
		{200, sse(created, messageBegins, helloDelta), "reply_cut down unknown", true},
		{200, sse(created, messageBegins, helloDelta, "[DONE]"), "reply_cut down unknown", true},
		{200, sse(created, messageBegins, helloDelta, failed("server_error")), "provider_error down unknown", true},
		{200, sse(created, failed("server_error")), "provider_error down", false},
		{200, sse(created, failed("invalid_image_url")), "bad_request permanent", false},
		{200, sse(created, `{"type":"error","code":"context_length_exceeded","message":"long"}`), "context_too_long permanent", false},
		{200, sse(saying("a chat")), "bad_reply down unknown", true},
		{200, sse(`{"type":"response.x\nevent: y"}`), "bad_reply down unknown", true},
		{404, `Not Found`, "not_supported unusable", false},
		{404, `{"error":{"message":"Item with id 'msg_1' not found.","param":"input"}}`, "bad_request permanent", false},
	} {
		result, run, err := attempt(t, respond.Protocol, serve(t, answering(test.status, test.reply)), responseStream)
		if outcome(err) != test.want || (run.Usage != provider.Usage{}) != test.billed || err == nil && !strings.Contains(string(result.Output), `"Hello"`) {
			t.Errorf("%s gives %s, %s and %+v, want %s", test.reply, result.Output, outcome(err), run.Usage, test.want)
		}
	}
}

// heard is what a client makes of a stream, if it goes by the places that the events give.
func heard(t *testing.T, events []protocol.Event) (texts []string) {
	open := map[int]bool{}
	for number, sent := range events {
		event := kit.Decode[struct {
			Type, Delta string
			Number      int  `json:"sequence_number"`
			Place       int  `json:"output_index"`
			Part        *int `json:"content_index"`
		}](t, sent.Data)
		isLast := event.Type == "response.completed"
		switch {
		case event.Number != number || event.Type != sent.Name || (number == 0) != (event.Type == "response.created") || isLast != (number == len(events)-1):
			t.Fatalf("event %d is %s", number, sent.Data)
		case event.Type == "response.output_item.added" && event.Place == len(texts):
			texts, open[event.Place] = append(texts, ""), true
		case number == 0, isLast && len(open) == 0:
		case !open[event.Place] || isLast || strings.Contains(event.Type, "output_text") && event.Part == nil:
			t.Fatalf("%s is out of place", sent.Data)
		case event.Type == "response.output_item.done":
			delete(open, event.Place)
		default:
			texts[event.Place] += event.Delta
		}
	}
	return texts
}

func TestResponseStreamIsWholeWhicheverDeltasAreMissing(t *testing.T) {
	t.Parallel()
	const call = `{"type":"function_call","call_id":"c","name":"f","arguments":"{\"a\":1}"}`
	message := `{"id":"m","type":"message","content":[{"type":"output_text","text":"Hello 수문"},{"type":"refusal","refusal":"No"}]}`
	whole := `{"id":"r","status":"completed","output":[{"id":"t","type":"reasoning"},` + message + `,` + call + `]}`
	for _, reply := range []string{whole, sse(
		created, `{"type":"response.output_item.added","item":{"id":"t","type":"reasoning"}}`, `{"type":"response.output_item.done","item":{"id":"t"}}`,
		messageBegins, `{"type":"response.content_part.added","item_id":"m","part":{"type":"output_text","text":""}}`, helloDelta,
		`{"type":"response.output_text.delta","item_id":"m","delta":" 수","obfuscation":"x"}`,
		`{"type":"response.output_item.added","item":{"type":"function_call","call_id":"c","name":"f","arguments":""}}`,
		`{"type":"response.output_text.delta","item_id":"m","delta":"문"}`, `{"type":"response.content_part.done","item_id":"m"}`,
		`{"type":"response.content_part.added","item_id":"m","part":{"type":"refusal"}}`, `{"type":"response.refusal.delta","item_id":"m","delta":"No"}`,
		`{"type":"response.function_call_arguments.delta","item_id":"c","delta":"{\"a\""}`, `{"type":"response.function_call_arguments.delta","item_id":"c","delta":":1}"}`,
		`{"type":"response.output_item.done","item":`+message+`}`, `{"type":"response.output_item.done","item":`+call+`}`,
		`{"type":"response.completed","response":`+whole+`}`,
	)} {
		result, run, err := attempt(t, respond.Protocol, serve(t, answering(200, reply)), responseStream)
		kit.Check(t, err)
		if text := strings.Join(run.Texts, ""); text != "Hello 수문" || slices.ContainsFunc(run.Chunks, func(chunk json.RawMessage) bool { return chunk == nil }) == (reply == whole) {
			t.Errorf("the job's text is %q, stored as %s", text, run.Chunks)
		}
		for kept := range len(run.Chunks) + 1 {
			var replay respond.Replay
			var events []protocol.Event
			for i, chunk := range run.Chunks {
				if i != kept {
					events = append(events, kit.Must(replay.Add(i+1, run.Texts[i], chunk))...)
				}
			}
			if got := heard(t, append(events, kit.Must(replay.Finish(result.Output))...)); !slices.Equal(got, []string{"", "Hello 수문No", `{"a":1}`}) {
				t.Errorf("without delta %d, a client hears %q", kept+1, got)
			}
		}
	}
}
