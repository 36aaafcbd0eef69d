package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

type object = map[string]any

// client adds the words of these scenarios to the kit's.
type client struct{ kit.Client }

// ok gives the body of a reply that must be a 2xx.
func (c client) ok(method, path string, body any, headers ...string) []byte {
	c.T.Helper()
	r := c.Do(method, path, body, headers...)
	if r.Status/100 != 2 {
		c.T.Fatalf("%s %s: %d %s", method, path, r.Status, r.Body)
	}
	return r.Body
}

func chatInput(prompt string, more object) json.RawMessage {
	input := object{"model": "plain", "messages": []object{{"role": "user", "content": prompt}}}
	for name, value := range more {
		input[name] = value
	}
	return kit.Encode(input)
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
	choices := kit.Decode[llmResult](t, j.Result).Output.Choices
	if len(choices) != 1 {
		t.Fatalf("the result is %.500s", j.Result)
	}
	return choices[0].Message.Content
}

// keyed makes a submit safe to repeat.
func keyed(request job.Request) job.Request {
	request.IdempotencyKey = cmp.Or(request.IdempotencyKey, rand.Text())
	return request
}

func (c client) submit(request job.Request) string {
	c.T.Helper()
	return kit.Decode[job.Job](c.T, c.ok("POST", "/v1/jobs", keyed(request))).ID
}

// submitMany submits in no set order, and gives the ids by number.
func (c client) submitMany(count int, request func(i int) job.Request) []string {
	c.T.Helper()
	ids := make([]string, count)
	var submits errgroup.Group
	submits.SetLimit(32)
	for i := range count {
		submits.Go(func() error {
			var accepted job.Job
			err := c.Call("POST", "/v1/jobs", keyed(request(i)), &accepted)
			ids[i] = accepted.ID
			return err
		})
	}
	kit.Check(c.T, submits.Wait())
	return ids
}

func (c client) done(id string) job.Job {
	c.T.Helper()
	return c.Await(id, job.Done)
}

func (c client) fails(id, code string) job.Job {
	c.T.Helper()
	j := c.Await(id, job.Failed)
	equal(c.T, "the error's code", j.Error.Code, code)
	return j
}

// waitsFor waits until a job gives the reason.
func (c client) waitsFor(id string, reason job.Reason) job.Waiting {
	c.T.Helper()
	var j job.Job
	defer func() {
		if j.Waiting == nil || j.Waiting.Reason != reason {
			c.T.Logf("the job was last %s", kit.Encode(j))
		}
	}()
	kit.Eventually(c.T, "the reason "+string(reason), func() bool {
		j = c.Job(id)
		return j.Waiting != nil && j.Waiting.Reason == reason
	})
	return *j.Waiting
}

type counts struct{ Queued, Running, Done, Failed, Cancelled int }

type queueStatus struct {
	Counts    counts
	Circuit   struct{ State string }
	SlotsUsed int `json:"slots_used"`
}

func (c client) queue(name string) queueStatus {
	c.T.Helper()
	return kit.Decode[queueStatus](c.T, c.ok("GET", "/v1/queues/"+name, nil))
}

func (c client) patch(queue string, changes object) {
	c.T.Helper()
	c.ok("PATCH", "/v1/queues/"+queue, changes)
}

// drained waits for as long as the queue makes headway, until nothing is left to do in it.
func (c client) drained(queue string) counts {
	c.T.Helper()
	now := c.queue(queue).Counts
	for now.Queued+now.Running > 0 {
		before := now
		kit.Eventually(c.T, fmt.Sprintf("%s to get past %+v", queue, before), func() bool {
			time.Sleep(50 * time.Millisecond) // Paces the polling.
			now = c.queue(queue).Counts
			return now != before
		})
	}
	return now
}
