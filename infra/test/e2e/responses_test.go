package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func response(model, prompt string, more object) object {
	more["model"], more["input"] = model, prompt
	return more
}

func TestResponsesFallBackUnseenUnlessTheyNameStoredState(t *testing.T) {
	s := newSystem(t, setup{llm: "max_attempts: 1", behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "opens" {
			return answering(http.StatusOK, "data: "+`{"type":"response.created","response":{"id":"given up"}}`+"\n\n")
		}
		return answering(http.StatusNotFound, "404 page not found")
	}})
	p := s.start()
	for _, prompt := range []string{"opens", "is not served"} {
		stream := string(p.ok("POST", "/openai/v1/responses", response("routed", prompt, object{"stream": true})))
		if !strings.HasPrefix(stream, "event: response.created\n") || strings.Contains(stream, "given up") || !strings.Contains(stream, "event: response.completed\n") {
			t.Errorf("got %s", stream)
		}
		equal(t, "the backup's model", s.backup.CallsFor(prompt)[0].Model, "second")
	}

	next := response("routed", "next", object{"previous_response_id": "resp_1"})
	p.Do("POST", "/openai/v1/responses", next).Want(http.StatusBadRequest)
	equal(t, "the backup's calls", s.backup.Count(), 2)
	p.ok("POST", "/openai/v1/responses", next, "Sluice-Queue", "backup")

	refused := p.Do("POST", "/openai/v1/responses", response("routed", "later", object{"background": true})).Want(http.StatusBadRequest)
	equal(t, "whether the refusal points to the kind", strings.Contains(string(refused.Body), "llm.respond"), true)
	later := p.done(p.submit(job.Request{Kind: "llm.respond", Input: kit.Encode(response("routed", "one two", object{"stream": true}))}))
	events := string(p.ok("GET", "/v1/jobs/"+later.ID+"/events", nil))
	equal(t, "the deltas of "+events, strings.Count(events, "event: delta"), 2)
}
