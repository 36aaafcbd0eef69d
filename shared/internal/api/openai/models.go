package openai

import (
	"net/http"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// ModelList is the reply of ListModels.
type ModelList struct {
	Object string  `json:"object"`
	Data   []Model `json:"data"`
}

// Model is the reply of GetModel.
type Model struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int    `json:"created" doc:"Always 0"`
	OwnedBy string `json:"owned_by"`
}

func modelNamed(name string) Model { return Model{ID: name, Object: "model", OwnedBy: "sluice"} }

// allowed gives the models of the caller's plan, or nil if it may ask for any.
func (h Handlers) allowed(c *web.Call) ([]string, error) {
	tenant, err := c.Caller.TenantFor(c.R.Header.Get("Sluice-Tenant"))
	if err != nil {
		return nil, err
	}
	account, err := h.Queue.Account(c.Ctx, tenant)
	return account.Models, err
}

// ListModels names those of the caller's plan, or else those that have a route.
func (h Handlers) ListModels(c *web.Call) error {
	names, err := h.allowed(c)
	if err != nil {
		return err
	}
	if names == nil {
		names = h.Models
	}
	list := ModelList{Object: "list", Data: []Model{}}
	for _, name := range names {
		list.Data = append(list.Data, modelNamed(name))
	}
	return c.Reply(http.StatusOK, list)
}

// GetModel finds any model that a request could name. Only its provider knows whether it exists.
func (h Handlers) GetModel(c *web.Call) error {
	allowed, err := h.allowed(c)
	if err != nil {
		return err
	}
	name := c.R.PathValue("model")
	request := `{"model":` + string(strictjson.String(name)) + `,"messages":[{}]}`
	if allowed != nil && !slices.Contains(allowed, name) {
		err = job.Invalid("input.model", "is not among those of the tenant's plan")
	} else {
		_, err = h.Submitter.Kinds[chat.Protocol.Kind].Plan([]byte(request), c.R.Header.Get("Sluice-Queue"))
	}
	if err != nil {
		p := web.ProblemOf(err)
		p.Status, p.Code = http.StatusNotFound, "model_not_found"
		return p
	}
	return c.Reply(http.StatusOK, modelNamed(name))
}
