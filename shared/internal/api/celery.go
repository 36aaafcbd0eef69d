package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const celeryTemperature = 0.2

func init() {
	register(
		route{
			pattern: "POST /llm/submit", summary: "Submit a prompt, as the FastAPI and Celery recipe does", allow: submitters, handle: (*call).celerySubmit,
			query: []parameter{{"model", "Required, here or in the body"}, {"prompt", "Required, here or in the body"}, {"user_id", "Required, here or in the body"}},
			body:  celeryRequest{}, reply: celeryStatus{},
		},
		route{pattern: "GET /llm/result/{job_key}", summary: "Read a prompt's result", allow: readers, handle: (*call).celeryRead, reply: celeryStatus{}},
	)
}

type celeryRequest struct {
	Model  string `json:"model,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	UserID string `json:"user_id,omitempty" doc:"The job's tenant, unless a tenant's key is used"`
}

type celeryStatus struct {
	Status string        `json:"status" enum:"queued,pending,done,failed"`
	JobKey string        `json:"job_key"`
	TaskID string        `json:"task_id,omitempty" doc:"The job's id"`
	Result *celeryResult `json:"result,omitempty"`
	Error  *job.Error    `json:"error,omitempty"`
}

type celeryResult struct {
	JobKey     string          `json:"job_key"`
	Model      string          `json:"model"`
	UserID     string          `json:"user_id"`
	Output     json.RawMessage `json:"output" doc:"The provider's whole reply"`
	LatencySec float64         `json:"latency_sec"`
}

// jobKey hashes Python's json.dumps({"m": …, "p": …, "u": …}, ensure_ascii=False, sort_keys=True).
func (r celeryRequest) jobKey() string {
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
func (c *call) scopedJobKey(jobKey string) string {
	return queue.Digest("job_key", c.caller.Tenant, jobKey)
}

func (c *call) readCeleryRequest() (request celeryRequest, err error) {
	if err := c.decodeOptional(&request); err != nil {
		return request, err
	}
	for _, field := range []struct {
		name  string
		value *string
	}{{"model", &request.Model}, {"prompt", &request.Prompt}, {"user_id", &request.UserID}} {
		inQuery := c.query.Get(field.name)
		if *field.value = cmp.Or(*field.value, inQuery); *field.value == "" {
			return request, job.Invalid(field.name, "is required, as a query parameter or in a JSON body")
		}
		if inQuery != "" && inQuery != *field.value {
			return request, job.Invalid(field.name, "differs between the query and the body")
		}
	}
	return request, submit.CheckText("user_id", request.UserID, submit.MaxTenantBytes)
}

func (c *call) celerySubmit() error {
	request, err := c.readCeleryRequest()
	if err != nil {
		return err
	}
	input, err := strictjson.Encode(map[string]any{
		"model": request.Model, "temperature": celeryTemperature, "messages": []map[string]string{{"role": "user", "content": request.Prompt}},
	})
	if err != nil {
		return err
	}
	prepared, err := c.jobs.Prepare(c.caller, job.Request{Kind: "llm.chat", Input: input, Tenant: cmp.Or(c.caller.Tenant, request.UserID)})
	if fault, ok := errors.AsType[*job.FieldError](err); ok && fault.Field == "input.model" {
		return job.Invalid("model", "%s", fault.Message)
	} else if ok {
		return job.Invalid("prompt", "%s", fault.Message)
	} else if err != nil {
		return err
	}
	jobKey := request.jobKey()
	prepared.Dedupe = queue.Dedupe{Key: c.scopedJobKey(jobKey), Mode: queue.JoinUnlessFailed}
	prepared.Spec.CustomID = request.UserID
	submitted, err := c.jobs.Submit(c.ctx, prepared, true)
	if err != nil {
		return err
	}
	c.logSubmit(submitted, prepared)
	if submitted.Record.State == job.Done {
		return c.reply(http.StatusOK, celeryStatus{Status: "done", JobKey: jobKey})
	}
	return c.reply(http.StatusOK, celeryStatus{Status: "queued", JobKey: jobKey, TaskID: submitted.ID})
}

func (c *call) celeryRead() error {
	jobKey := c.r.PathValue("job_key")
	record, err := c.jobs.Queue.Lookup(c.ctx, c.caller.Tenant, c.scopedJobKey(jobKey))
	switch {
	case err != nil:
		return missing("job_key", err)
	case !record.State.Final():
		return c.reply(http.StatusOK, celeryStatus{Status: "pending", JobKey: jobKey})
	case record.State != job.Done:
		return c.reply(http.StatusOK, celeryStatus{Status: "failed", JobKey: jobKey, Error: record.Error})
	}
	whole, err := c.jobs.Whole(c.ctx, record, c.baseURL())
	if err != nil {
		return err
	}
	result := &celeryResult{JobKey: jobKey, UserID: record.CustomID}
	if err := json.Unmarshal(whole.Result, result); err != nil {
		return err
	}
	// The recipe gives back the model that was asked for, and a route may have renamed it.
	var asked struct{ Model string }
	_ = json.Unmarshal(whole.Input, &asked)
	result.Model = cmp.Or(asked.Model, result.Model)
	return c.reply(http.StatusOK, celeryStatus{Status: "done", JobKey: jobKey, Result: result})
}
