package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

const llamaSays = "Hello from the 수문 lock."

// llama is a real model server, with a model that always says llamaSays.
type llama struct {
	t       *testing.T
	program string
	port    *kit.Port
	model   string
	flags   []string
	running *exec.Cmd
}

func needsLlama(t *testing.T) string {
	program, err := exec.LookPath("llama-server")
	if err != nil {
		t.Skip("needs llama-server: micromamba install -c conda-forge llama.cpp")
	}
	return program
}

// tinyModel writes the model for a server with those flags, and gives its path.
func tinyModel(t *testing.T, flags ...string) string {
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	kit.Check(t, kit.Run(".", kit.Needs(t, "python3", "python3"), append([]string{"testdata/tinymodel.py", path}, flags...)...))
	return path
}

// startWithLlama gives a system in which the model "tiny" is llama-server's. more are that provider's keys.
func startWithLlama(t *testing.T, flags, more string) (*system, *process, *llama) {
	l := &llama{t: t, program: needsLlama(t), port: kit.HoldPort(t), flags: strings.Fields(flags)}
	s := newSystem(t, setup{load: heavy, providers: fmt.Sprintf("llama: {url: %q, %s}", "http://"+l.port.Addr, more), config: "  tiny: [{provider: llama}]"})
	l.model = tinyModel(t, l.flags...)
	t.Cleanup(l.kill)
	l.start(l.model, http.StatusOK)
	return s, s.start(), l
}

func (l *llama) start(model string, health int) {
	l.running = exec.Command(l.program, slices.Concat([]string{
		"-m", model, "--host", "127.0.0.1", "--port", l.port.Number, "--offline", "--no-ui", "-t", "1", "--temp", "0",
	}, l.flags)...)
	kit.Check(l.t, l.running.Start())
	kit.Eventually(l.t, fmt.Sprint("llama-server to answer ", health), func() bool {
		resp, err := http.Get("http://" + l.port.Addr + "/health")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == health
	})
}

func (l *llama) kill() {
	if l.running != nil {
		_ = l.running.Process.Kill()
		_ = l.running.Wait()
	}
}

func tiny(prompt string, with job.Request, more object) job.Request {
	more["model"] = "tiny"
	return ask(prompt, with, more)
}

// writing asks for exactly so many tokens.
func writing(tokens int, stream bool) object {
	return object{"logit_bias": object{"65": 100}, "max_tokens": tokens, "stream": stream}
}

const twoSlots = "-c 4096 -np 2 --embeddings --pooling mean"

func TestLlamaFailsEachBadRequestAlone(t *testing.T) {
	_, p, _ := startWithLlama(t, twoSlots, "max_attempts: 2, circuit_wait: 10m")
	schema := object{"type": "object", "required": []string{"a"}, "properties": object{"a": object{"type": "string", "pattern": `^\d+$`}}}
	cutCall := object{"role": "assistant", "tool_calls": []object{{"id": "a", "type": "function", "function": object{"name": "f", "arguments": `{"a":`}}}}
	for code, request := range map[string]job.Request{
		"request_too_large": {Kind: "llm.embed", Input: kit.Encode(object{"model": "tiny", "input": strings.Repeat("a", 600)})},
		"bad_reply":         tiny("hi", job.Request{}, object{"max_tokens": 50, "response_format": object{"type": "json_schema", "json_schema": object{"name": "s", "schema": schema}}}),
		"bad_request":       tiny("", job.Request{}, object{"messages": []object{{"role": "user", "content": "hi"}, cutCall, {"role": "user", "content": "hi"}}}),
		"context_too_long":  tiny(strings.Repeat("a", 3000), job.Request{}, object{}),
		"not_supported":     tiny("", job.Request{}, object{"messages": []object{{"role": "user", "content": []object{{"type": "image_url", "image_url": object{"url": "data:image/png;base64,AAAA"}}}}}}),
	} {
		for _, id := range p.submitMany(6, func(int) job.Request { return request }) {
			equal(t, code+"'s free retries", p.fails(id, code).FreeRetries, nil)
		}
		equal(t, "the circuit after "+code, p.queue("llama").Circuit.State, "closed")
	}
	equal(t, "the answer", answerOf(t, p.done(p.submit(tiny("hi", job.Request{}, object{})))), llamaSays)
}

func TestLlamaFinishesJobsThatFillItsContextOnlyTogether(t *testing.T) {
	_, p, _ := startWithLlama(t, "-c 1024", "")
	crowded, most := 0, 0
	for i, id := range p.submitMany(12, func(i int) job.Request {
		return tiny(strings.Repeat(string(rune('a'+i)), 400), job.Request{}, writing(200, i%2 == 0))
	}) {
		j := p.done(id)
		equal(t, fmt.Sprint("the length of answer ", i), len(answerOf(t, j)), 200)
		if j.FreeRetries != nil || len(j.Attempts) > 1 {
			crowded, most = crowded+1, max(most, len(j.Attempts))
		}
	}
	if t.Logf("%d of 12 met a full context, and the most attempts were %d", crowded, most); crowded == 0 {
		t.Error("the context was never full")
	}
	reply := p.Do("POST", "/openai/v1/chat/completions", tiny(strings.Repeat("a", 2000), job.Request{}, object{}).Input).Want(http.StatusBadRequest)
	equal(t, "the code", kit.Decode[struct{ Error struct{ Code string } }](t, reply.Body).Error.Code, "context_length_exceeded")
}

func TestLlamaLosesNoStreamToAClosedConnection(t *testing.T) {
	_, p, _ := startWithLlama(t, twoSlots, "concurrency: 4")
	p.submitMany(600, func(int) job.Request { return tiny("hi", job.Request{IfLost: job.FailIfLost}, object{"stream": true}) })
	equal(t, "counts", p.drained("llama"), counts{Done: 600})
}

func TestLlamaRestartLosesNoJob(t *testing.T) {
	_, p, server := startWithLlama(t, twoSlots, "concurrency: 4, circuit_wait: 200ms")
	ids := p.submitMany(40, func(i int) job.Request { return tiny(fmt.Sprint(i), job.Request{}, writing(400, i%2 == 0)) })
	kit.Eventually(t, "an answer", func() bool { return p.queue("llama").Counts.Done > 0 })
	server.kill()

	// A model that never arrives keeps it loading.
	pipe := filepath.Join(t.TempDir(), "pipe.gguf")
	kit.Check(t, syscall.Mkfifo(pipe, 0o600))
	server.start(pipe, http.StatusServiceUnavailable)
	late := p.submit(tiny("late", job.Request{}, object{}))
	kit.Eventually(t, "a probe to be told that the model is loading", func() bool {
		return slices.ContainsFunc(append(ids, late), func(id string) bool {
			free := p.Job(id).FreeRetries
			return free != nil && strings.Contains(free.Message, "Loading model")
		})
	})
	server.kill()

	server.start(server.model, http.StatusOK)
	equal(t, "counts", p.drained("llama"), counts{Done: 41})
	for _, id := range ids {
		equal(t, "an answer's length", len(answerOf(t, p.Job(id))), 400)
	}
}

func TestLlamaRanksAsItDoesWhenCalledDirectly(t *testing.T) {
	_, p, server := startWithLlama(t, "-c 2048 --reranking", "prices: {tiny: {input: 1000}}")
	type ranking struct {
		Results []struct {
			Index int
			Score float64 `json:"relevance_score"`
		}
		Usage struct {
			Tokens float64 `json:"total_tokens"`
		}
	}
	request := object{"model": "tiny", "query": "lock", "documents": []string{"a weir", "수문", "a lock"}, "top_n": 2}
	direct := kit.Decode[ranking](t, p.ok("POST", "http://"+server.port.Addr+"/v1/rerank", request))
	ranked := p.done(p.submit(job.Request{Kind: "llm.rerank", Input: kit.Encode(request)}))
	for _, got := range []ranking{kit.Decode[struct{ Output ranking }](t, ranked.Result).Output, kit.Decode[ranking](t, p.ok("POST", "/openai/v1/rerank", request))} {
		equal(t, "the results", fmt.Sprintf("%.3v", got), fmt.Sprintf("%.3v", direct))
	}
	equal(t, "the results' count", len(direct.Results), 2)
	equal(t, "the cost", *ranked.CostUSD, direct.Usage.Tokens/1000)
}
