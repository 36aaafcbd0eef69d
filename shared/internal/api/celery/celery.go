// Package celery serves the two routes of the FastAPI and Celery recipe.
package celery

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const temperature = 0.2

// Handlers serve the routes under /llm.
type Handlers struct {
	Queue     *queue.Store
	Submitter *submit.Service
	Jobs      submit.Reader
}

// Request is a prompt to submit.
type Request struct {
	Model  string `json:"model,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	UserID string `json:"user_id,omitempty" doc:"The job's tenant, unless a tenant's key is used"`
}

// Status is the reply of both routes.
type Status struct {
	Status string     `json:"status" enum:"queued,pending,done,failed" doc:"A submit gives queued, or done if the result is ready. A read gives pending, done or failed, as which a cancelled job counts"`
	JobKey string     `json:"job_key"`
	TaskID string     `json:"task_id,omitempty" doc:"The job's id"`
	Result *answer    `json:"result,omitempty"`
	Error  *job.Error `json:"error,omitempty"`
}

type answer struct {
	JobKey     string          `json:"job_key"`
	Model      string          `json:"model"`
	UserID     string          `json:"user_id"`
	Output     json.RawMessage `json:"output" doc:"The provider's whole reply"`
	LatencySec float64         `json:"latency_sec"`
}

// jobKey hashes Python's json.dumps({"m": …, "p": …, "u": …}, ensure_ascii=False, sort_keys=True).
func (r Request) jobKey() string {
	sum := sha256.Sum256(fmt.Appendf(nil, `{"m": %s, "p": %s, "u": %s}`, pythonString(r.Model), pythonString(r.Prompt), pythonString(r.UserID)))
	return "job:" + hex.EncodeToString(sum[:])
}

// pythonString differs from encoding/json, which always escapes U+2028 and U+2029.
func pythonString(text string) []byte {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		switch short := strings.IndexByte("\"\\\b\f\n\r\t", b); {
		case short >= 0:
			quoted = append(quoted, '\\', `"\bfnrt`[short])
		case b < ' ':
			quoted = fmt.Appendf(quoted, `\u%04x`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return append(quoted, '"')
}

// scopedJobKey keeps each tenant key's job_keys apart from everyone else's.
func scopedJobKey(c *web.Call, jobKey string) string {
	return queue.Digest("job_key", c.Caller.Tenant, jobKey)
}

func readRequest(c *web.Call) (request Request, err error) {
	if err := c.DecodeOptional(&request); err != nil {
		return request, err
	}
	for _, field := range []struct {
		name  string
		value *string
	}{{"model", &request.Model}, {"prompt", &request.Prompt}, {"user_id", &request.UserID}} {
		inQuery := c.Query.Get(field.name)
		if *field.value = cmp.Or(*field.value, inQuery); *field.value == "" {
			return request, job.Invalid(field.name, "is required, as a query parameter or in a JSON body")
		}
		if inQuery != "" && inQuery != *field.value {
			return request, job.Invalid(field.name, "differs between the query and the body")
		}
	}
	return request, submit.CheckText("user_id", request.UserID, submit.MaxTenantBytes)
}

// Submit queues a prompt, or finds the job that has it.
func (h Handlers) Submit(c *web.Call) error {
	request, err := readRequest(c)
	if err != nil {
		return err
	}
	input, err := strictjson.Encode(map[string]any{
		"model": request.Model, "temperature": temperature, "messages": []map[string]string{{"role": "user", "content": request.Prompt}},
	})
	if err != nil {
		return err
	}
	prepared, err := h.Submitter.Prepare(c.Ctx, c.Caller, job.Request{Kind: "llm.chat", Input: input, Tenant: cmp.Or(c.Caller.Tenant, request.UserID)})
	if fault, ok := errors.AsType[*job.FieldError](err); ok && fault.Field == "input.model" {
		return job.Invalid("model", "%s", fault.Message)
	} else if ok {
		return job.Invalid("prompt", "%s", fault.Message)
	} else if err != nil {
		return err
	}
	jobKey := request.jobKey()
	prepared.Dedupe = queue.Dedupe{Key: scopedJobKey(c, jobKey), Mode: queue.JoinUnlessFailed}
	prepared.Spec.CustomID = request.UserID
	submitted, err := h.Submitter.Submit(c.Ctx, prepared, true)
	if err == nil && submitted.Record.Spec.ForStandIn != prepared.Spec.ForStandIn {
		// What the echo provider once said is not the model's answer.
		prepared.Dedupe.Mode = queue.Replace
		submitted, err = h.Submitter.Submit(c.Ctx, prepared, true)
	}
	if err != nil {
		return err
	}
	c.LogSubmit(submitted, prepared)
	if submitted.Record.State == job.Done {
		return c.Reply(http.StatusOK, Status{Status: "done", JobKey: jobKey})
	}
	return c.Reply(http.StatusOK, Status{Status: "queued", JobKey: jobKey, TaskID: submitted.ID})
}

// Read gives a prompt's result by its job_key.
func (h Handlers) Read(c *web.Call) error {
	jobKey := c.R.PathValue("job_key")
	record, err := h.Queue.Lookup(c.Ctx, c.Caller.Tenant, scopedJobKey(c, jobKey))
	switch {
	case err != nil:
		return web.Missing("job_key", err)
	case !record.State.Final():
		return c.Reply(http.StatusOK, Status{Status: "pending", JobKey: jobKey})
	case record.State != job.Done:
		return c.Reply(http.StatusOK, Status{Status: "failed", JobKey: jobKey, Error: record.Error})
	}
	whole, err := h.Jobs.Whole(c.Ctx, record, c.BaseURL())
	if err != nil {
		return err
	}
	result := &answer{JobKey: jobKey, UserID: record.CustomID}
	if err := json.Unmarshal(whole.Result, result); err != nil {
		return err
	}
	// The recipe gives back the model that was asked for, and a route may have renamed it.
	var asked struct{ Model string }
	_ = json.Unmarshal(whole.Input, &asked)
	result.Model = cmp.Or(asked.Model, result.Model)
	return c.Reply(http.StatusOK, Status{Status: "done", JobKey: jobKey, Result: result})
}
