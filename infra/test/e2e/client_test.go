package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/job"
)

type object = map[string]any

// client calls one process's API. Its methods fail the test, try and insist aside.
type client struct {
	t    *testing.T
	url  string
	http *http.Client
}

func newClient(t *testing.T, url string) client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return client{t: t, url: url, http: &http.Client{Transport: transport, Timeout: 2 * patience}}
}

type response struct {
	status int
	header http.Header
	body   []byte
	took   time.Duration
}

// try sends a body of bytes as it is, and any other as JSON. headers are names and values in turn.
func (c client) try(method, path string, body any, headers ...string) (r response, err error) {
	raw, isRaw := body.([]byte)
	if !isRaw && body != nil {
		raw = encode(body)
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, bytes.NewReader(raw))
	if err != nil {
		return r, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	began := time.Now()
	answer, err := c.http.Do(request)
	if err != nil {
		return r, err
	}
	defer answer.Body.Close()
	r.body, err = io.ReadAll(answer.Body)
	r.status, r.header, r.took = answer.StatusCode, answer.Header, time.Since(began)
	return r, err
}

// once is try for a request that must get an answer, even a 503.
func (c client) once(method, path string, body any, headers ...string) response {
	c.t.Helper()
	r, err := c.try(method, path, body, headers...)
	must(c.t, err)
	return r
}

// insist is try, repeated while Redis does not answer in time, as on a busy machine it may not.
func (c client) insist(method, path string, body any, headers ...string) (response, error) {
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		r, err := c.try(method, path, body, headers...)
		late := r.status == http.StatusServiceUnavailable && bytes.Contains(r.body, []byte("redis_unavailable"))
		if !late || time.Since(began) > patience {
			return r, err
		}
	}
}

func (c client) do(method, path string, body any, headers ...string) response {
	c.t.Helper()
	r, err := c.insist(method, path, body, headers...)
	must(c.t, err)
	return r
}

// ok is do for a request that must succeed.
func (c client) ok(method, path string, body any, headers ...string) []byte {
	c.t.Helper()
	r := c.do(method, path, body, headers...)
	if r.status/100 != 2 {
		c.t.Fatalf("%s %s: %d %s", method, path, r.status, r.body)
	}
	return r.body
}

func encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v: %.500s", err, text)
	}
	return value
}

type problem struct{ Detail, Field, Code string }

// refused checks that r is a problem of that status, with a Retry-After where one is due.
func refused(t *testing.T, r response, status int) problem {
	t.Helper()
	if r.status != status || r.header.Get("Content-Type") != "application/problem+json" {
		t.Fatalf("got %d %s %.500s, want a problem with status %d", r.status, r.header.Get("Content-Type"), r.body, status)
	}
	seconds, _ := strconv.Atoi(r.header.Get("Retry-After"))
	if seconds < 1 && (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests) {
		t.Errorf("a %d has the Retry-After %q", status, r.header.Get("Retry-After"))
	}
	return decode[problem](t, r.body)
}

func chatInput(prompt string, more object) json.RawMessage {
	input := object{"model": "plain", "messages": []object{{"role": "user", "content": prompt}}}
	for name, value := range more {
		input[name] = value
	}
	return encode(input)
}

// ask is an llm.chat job with the options of with. more adds to the input.
func ask(prompt string, with job.Request, more object) job.Request {
	with.Kind, with.Input = "llm.chat", chatInput(prompt, more)
	return with
}

func chat(prompt string) job.Request           { return ask(prompt, job.Request{}, nil) }
func chatAs(tenant, prompt string) job.Request { return ask(prompt, job.Request{Tenant: tenant}, nil) }
func routedChat(prompt string) job.Request {
	return ask(prompt, job.Request{}, object{"model": "routed"})
}
func streamedChat(prompt string) job.Request {
	return ask(prompt, job.Request{}, object{"stream": true})
}
func numberedChat(i int) job.Request        { return chat(strconv.Itoa(i)) }
func seconds(n float64) job.Duration        { return job.Duration(n * float64(time.Second)) }
func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

type llmResult struct {
	Provider, Model string
	Output          struct {
		Choices []struct{ Message struct{ Content string } }
		Usage   struct {
			TotalTokens int `json:"total_tokens"`
		}
	}
}

func answerOf(t *testing.T, j job.Job) string {
	t.Helper()
	choices := decode[llmResult](t, j.Result).Output.Choices
	if len(choices) != 1 {
		t.Fatalf("the result is %.500s", j.Result)
	}
	return choices[0].Message.Content
}

// keyed makes a submit safe to repeat: one that got a 503 may have been stored.
func keyed(request job.Request) job.Request {
	request.IdempotencyKey = cmp.Or(request.IdempotencyKey, rand.Text())
	return request
}

func (c client) submit(request job.Request) string {
	c.t.Helper()
	return decode[job.Job](c.t, c.ok("POST", "/v1/jobs", keyed(request))).ID
}

// submitMany submits in no set order, and gives the ids by number.
func (c client) submitMany(count int, request func(i int) job.Request) []string {
	c.t.Helper()
	ids := make([]string, count)
	var submits errgroup.Group
	submits.SetLimit(32)
	for i := range count {
		submits.Go(func() error {
			r, err := c.insist("POST", "/v1/jobs", keyed(request(i)))
			var accepted job.Job
			if err != nil || r.status/100 != 2 || json.Unmarshal(r.body, &accepted) != nil {
				return errors.Join(fmt.Errorf("submit %d: %d %s", i, r.status, r.body), err)
			}
			ids[i] = accepted.ID
			return nil
		})
	}
	must(c.t, submits.Wait())
	return ids
}

func (c client) job(id string) job.Job {
	c.t.Helper()
	return decode[job.Job](c.t, c.ok("GET", "/v1/jobs/"+id, nil))
}

// ends waits for a job's final state, which must be the given one.
func (c client) ends(id string, state job.State) (j job.Job) {
	c.t.Helper()
	for began := time.Now(); !j.State.Final() && time.Since(began) < patience; {
		j = decode[job.Job](c.t, c.ok("GET", "/v1/jobs/"+id+"?wait=20s", nil))
	}
	if j.State != state {
		c.t.Fatalf("want a job that is %s, got %.2000s", state, encode(j))
	}
	return j
}

func (c client) done(id string) job.Job {
	c.t.Helper()
	return c.ends(id, job.Done)
}

func (c client) fails(id, code string) job.Job {
	c.t.Helper()
	j := c.ends(id, job.Failed)
	equal(c.t, "the error's code", j.Error.Code, code)
	return j
}

// waitsFor waits until a job gives the reason.
func (c client) waitsFor(id string, reason job.Reason) job.Waiting {
	c.t.Helper()
	var j job.Job
	defer func() {
		if j.Waiting == nil || j.Waiting.Reason != reason {
			c.t.Logf("the job was last %s", encode(j))
		}
	}()
	eventually(c.t, "the reason "+string(reason), func() bool {
		j = c.job(id)
		return j.Waiting != nil && j.Waiting.Reason == reason
	})
	return *j.Waiting
}

type counts struct{ Queued, Running, Done, Failed, Cancelled int }

type queueStatus struct {
	Counts  counts
	Circuit struct{ State string }
}

func (c client) queue(name string) queueStatus {
	c.t.Helper()
	return decode[queueStatus](c.t, c.ok("GET", "/v1/queues/"+name, nil))
}

func (c client) patch(queue string, changes object) {
	c.t.Helper()
	c.ok("PATCH", "/v1/queues/"+queue, changes)
}

// drained waits for as long as the queue makes headway, until nothing is left to do in it.
func (c client) drained(queue string) counts {
	c.t.Helper()
	now := c.queue(queue).Counts
	for now.Queued+now.Running > 0 {
		before := now
		eventually(c.t, fmt.Sprintf("%s to get past %+v", queue, before), func() bool {
			time.Sleep(50 * time.Millisecond) // Paces the polling.
			now = c.queue(queue).Counts
			return now != before
		})
	}
	return now
}
