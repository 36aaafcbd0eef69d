package fakeprovider

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// respond answers as the Responses API does, with no more events than a client needs.
func (a *answer) respond(text string) {
	counts := a.usage()
	item := object{"id": "msg_1", "type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": text, "annotations": []any{}}}}
	response := object{
		"id": fmt.Sprint("resp_", a.call.Number), "object": "response", "model": a.call.Model, "status": "completed", "output": []object{item},
		"usage": object{"input_tokens": counts["prompt_tokens"], "output_tokens": counts["completion_tokens"], "input_tokens_details": counts["prompt_tokens_details"]},
	}
	if !a.call.Stream {
		a.whole(response)
		return
	}
	a.w.Header().Set("Content-Type", "text/event-stream")
	a.server.record(a.call)
	send := func(name string, event object) {
		event["type"] = "response." + name
		fmt.Fprintf(a.w, "event: response.%s\ndata: %s\n\n", name, kit.Encode(event))
		_ = http.NewResponseController(a.w).Flush()
	}
	send("created", object{"response": object{"id": response["id"], "status": "in_progress"}})
	send("output_item.added", object{"item": object{"id": "msg_1", "type": "message", "role": "assistant", "content": []any{}}})
	send("content_part.added", object{"item_id": "msg_1", "part": object{"type": "output_text", "text": ""}})
	for i, word := range strings.SplitAfter(text, " ") {
		if i > 0 && (i == a.reply.CutAfter || !a.wait(a.reply.Pace, a.reply.Gap)) {
			return
		}
		send("output_text.delta", object{"item_id": "msg_1", "delta": word})
	}
	a.end()
	send("output_item.done", object{"item": item})
	send("completed", object{"response": response})
}
