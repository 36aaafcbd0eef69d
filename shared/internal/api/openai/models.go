package openai

import (
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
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

// ListModels names the models that have a route.
func (h Handlers) ListModels(c *web.Call) error {
	list := ModelList{Object: "list", Data: []Model{}}
	for _, name := range h.Models {
		list.Data = append(list.Data, modelNamed(name))
	}
	return c.Reply(http.StatusOK, list)
}

// GetModel finds any model that a request could name. Only its provider knows whether it exists.
func (h Handlers) GetModel(c *web.Call) error {
	name := c.R.PathValue("model")
	request := `{"model":` + string(strictjson.String(name)) + `,"messages":[{}]}`
	if _, err := h.Submitter.Kinds[chat.Protocol.Kind].Plan([]byte(request), c.R.Header.Get("Sluice-Queue")); err != nil {
		p := web.ProblemOf(err)
		p.Status, p.Code = http.StatusNotFound, "model_not_found"
		return p
	}
	return c.Reply(http.StatusOK, modelNamed(name))
}
