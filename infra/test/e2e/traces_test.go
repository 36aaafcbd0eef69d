package e2e

import (
	"bytes"
	"net/http"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakecollector"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

// flushedTo gives settings under which no timer sends spans, but only a flush.
func flushedTo(collector *fakecollector.Server) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=3600000"}
}

// apiEvent is a POST by an admin, whose reply may be streamed.
func apiEvent(api client, path, body string, streams bool) []byte {
	event := events.APIGatewayProxyRequest{
		Resource: path, HTTPMethod: "POST", Path: path, Body: body, MultiValueHeaders: http.Header{"Host": {"127.0.0.1"}, "Authorization": {"Bearer " + api.Key}},
	}
	if streams {
		event.StageVariables = map[string]string{"streams": "POST" + path}
	}
	return kit.Encode(event)
}

// The stand-in stops each process as it asks for its next event.
func TestEachFunctionSendsItsSpansBeforeItIsFrozen(t *testing.T) {
	collector := fakecollector.Start(t)
	deployed, api := onLambda(t, newSystem(t, setup{}), flushedTo(collector)...)
	id := api.submit(ask("hello", job.Request{Delay: seconds(1)}, nil))
	equal(t, "the submit's spans at the end of its invocation", len(collector.Spans("send")), 1)
	api.done(id)
	kit.Eventually(t, "the whole trace", func() bool {
		return collector.Tree("") == "send llm\n  wait llm scheduled\n  process llm done\n    chat plain"
	})
	equal(t, "the attempt's function", collector.Spans("process")[0].Attributes["faas.name"], stack.Worker)

	streamed := kit.Must(deployed.Invoke(stack.API, apiEvent(api, "/openai/v1/chat/completions", string(chatInput("a b", object{"stream": true})), true)))
	equal(t, "the reply is a whole stream", bytes.Contains(streamed, make([]byte, 8)) && bytes.HasSuffix(streamed, []byte("data: [DONE]\n\n")), true)
	equal(t, "the submits' spans after a streamed reply", len(collector.Spans("send")), 2)
}

type noting struct{ written atomic.Bool }

func (n *noting) Write(piece []byte) (int, error) {
	n.written.Store(true)
	return len(piece), nil
}

func TestAHungCollectorIsAskedAfterTheAnswerAndThenLeftAlone(t *testing.T) {
	collector, answer, answeredFirst := fakecollector.Start(t), &noting{}, make(chan bool, 10)
	collector.Break(func(w http.ResponseWriter, r *http.Request) {
		answeredFirst <- answer.written.Load()
		fakecollector.Hang(w, r)
	})
	deployed, api := onLambda(t, newSystem(t, setup{}), append(flushedTo(collector), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000")...)
	for range 3 {
		reply := kit.Must(deployed.Stream(stack.API, apiEvent(api, "/v1/jobs", `{"kind": "echo", "input": 1, "delay": "1h"}`, false), answer))
		equal(t, "the status", kit.Decode[events.APIGatewayProxyResponse](t, reply).StatusCode, http.StatusAccepted)
	}
	equal(t, "the caller had its answer first", kit.Receive(t, "a request", answeredFirst), true)
	equal(t, "the requests", len(collector.Requests()), 1)

	collector.Break(nil)
	kit.Eventually(t, "a later invocation sends what was kept", func() bool {
		api.Do("GET", "/healthz", nil)
		return len(collector.Spans("send")) == 3
	})
}

func TestAKilledProcessesAttemptIsToldOfByTheNextAndAStandingWorkerSendsItsSpansAsItEnds(t *testing.T) {
	collector := fakecollector.Start(t)
	s := newSystem(t, setup{lease: shortLease, behave: func(call fakeprovider.Call) (reply fakeprovider.Reply) {
		if call.Try == 1 {
			return fakeprovider.Hang()
		}
		return reply
	}})
	first := s.start("OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50")
	first.submit(ask("hello", job.Request{}, nil))
	s.called("hello", 1)
	collector.Await(t, 1, "send")
	first.Kill()

	worker := kit.Spawn(t, exec.Command(program("sluice"), "worker"), slices.Concat(s.env, flushedTo(collector))...)
	worker.AwaitLog("attempt ended")
	worker.Interrupt()
	equal(t, "the trace", collector.Tree(""), "send llm\n  process llm worker_lost!\n  process llm done\n    chat plain")
}

func TestAPythonTaskReadsItsAttemptsTraceparent(t *testing.T) {
	kit.NeedsPython(t)
	collector := fakecollector.Start(t)
	p := newSystem(t, setup{}).start(flushedTo(collector)...)
	command := kit.PythonWorker("infra/test/e2e/testdata/traced.py", p.URL, "")
	kit.Spawn(t, command, command.Env...).AwaitLog("working as")
	told := kit.Decode[string](t, p.done(p.submit(job.Request{Kind: "traced.tell", Input: []byte("{}")})).Result)
	p.Interrupt()
	attempt, step := collector.Await(t, 1, "process")[0], collector.Await(t, 1, "step doze")[0]
	equal(t, "the task's traceparent", told, attempt.Traceparent())
	equal(t, "the step's parent", step.Parent, attempt.ID)
	equal(t, "the step spans its function", step.End.Sub(step.Start) >= 200*time.Millisecond, true)
}
