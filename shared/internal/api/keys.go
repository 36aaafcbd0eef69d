package api

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const maxKeysInPage = 1000

func init() {
	register(
		route{
			pattern: "POST /v1/keys", summary: "Make a key", allow: roleAdmin, handle: (*call).createKey,
			body: keyRequest{}, reply: keyView{}, status: http.StatusCreated,
		},
		route{
			pattern: "GET /v1/keys", summary: "List the keys, oldest first", allow: roleViewer | roleAdmin, handle: (*call).listKeys, reply: keyPage{},
			query: []parameter{{"tenant", "Only this tenant's"}, {"limit", "The most keys in a page: 1 to 1000"}, {"cursor", "The next_cursor of the page before"}},
		},
		route{pattern: "DELETE /v1/keys/{id}", summary: "Revoke a key", allow: roleAdmin, handle: (*call).revokeKey, status: http.StatusNoContent},
		route{pattern: "GET /v1/me", summary: "Describe the caller's key", allow: readers, handle: (*call).describeCaller, reply: identity{}},
		// Not for viewers: whoever has the secret can forge callbacks.
		route{
			pattern: "GET /v1/webhook-secret", summary: "Read the secret that signs the caller's callbacks", allow: submitters,
			handle: (*call).getWebhookSecret, reply: webhookSecret{},
		},
	)
}

type keyRequest struct {
	Role   string   `json:"role,omitempty" enum:"tenant,service,viewer,admin" doc:"tenant by default"`
	Tenant string   `json:"tenant,omitempty" doc:"Required for the role tenant, and only for it"`
	Kinds  []string `json:"kinds,omitempty" doc:"The only kinds that it may submit"`
}

type identity struct {
	ID     string   `json:"id,omitempty" doc:"Absent for the first admin key, and while authentication is off"`
	Role   string   `json:"role" enum:"tenant,service,viewer,admin"`
	Tenant string   `json:"tenant,omitempty"`
	Kinds  []string `json:"kinds,omitempty"`
}

type keyView struct {
	identity
	CreatedAt time.Time `json:"created_at"`
	Key       string    `json:"key,omitempty" doc:"Given once, when it is made"`
}

type keyPage struct {
	Keys       []keyView `json:"keys"`
	NextCursor string    `json:"next_cursor,omitempty"`
}

func viewKey(key queue.APIKey) keyView {
	return keyView{identity: identity{ID: key.ID, Role: key.Role, Tenant: key.Tenant, Kinds: key.Kinds}, CreatedAt: key.CreatedAt}
}

func (c *call) checkKeyRequest(request keyRequest) error {
	switch role := roleNamed(request.Role); {
	case role == 0:
		return job.Invalid("role", "must be tenant, service, viewer or admin")
	case role == roleTenant && request.Tenant == "":
		return job.Invalid("tenant", "is required for a key whose role is tenant")
	case role != roleTenant && request.Tenant != "":
		return job.Invalid("tenant", "cannot limit a %s key, which sees every tenant", request.Role)
	case request.Kinds != nil && role&(roleTenant|roleService) == 0:
		return job.Invalid("kinds", "can limit only a tenant or service key")
	case request.Kinds != nil && len(request.Kinds) == 0:
		return job.Invalid("kinds", "is empty: name a kind, or leave it out to allow all")
	}
	known := c.jobs.Kinds.Public()
	for i, kind := range request.Kinds {
		if !slices.Contains(known, kind) {
			return job.Invalid(fmt.Sprintf("kinds[%d]", i), "%.80q is not one of %s", kind, strings.Join(known, ", "))
		}
	}
	return submit.CheckText("tenant", request.Tenant, submit.MaxTenantBytes)
}

func (c *call) createKey() error {
	var request keyRequest
	if err := c.decodeOptional(&request); err != nil {
		return err
	}
	request.Role = cmp.Or(request.Role, "tenant")
	if err := c.checkKeyRequest(request); err != nil {
		return err
	}
	stored := queue.APIKey{
		ID: queue.NewID(), Role: request.Role, Tenant: request.Tenant, CreatedAt: time.Now().UTC().Truncate(time.Millisecond),
		Kinds: slices.Compact(slices.Sorted(slices.Values(request.Kinds))),
	}
	view := viewKey(stored)
	view.Key = keyPrefix + stored.ID + "_" + rand.Text()
	stored.Hash = hashOf(view.Key)
	if err := c.jobs.Queue.PutKey(c.ctx, stored); err != nil {
		return err
	}
	c.log(slog.LevelInfo, "key made", "id", stored.ID, "role", stored.Role, "tenant", stored.Tenant)
	return c.reply(http.StatusCreated, view)
}

func (c *call) listKeys() error {
	size, err := c.intQuery("limit", maxKeysInPage, 1, maxKeysInPage)
	if err != nil {
		return err
	}
	keys, err := c.jobs.Queue.Keys(c.ctx, c.query.Get("tenant"))
	if err != nil {
		return err
	}
	page := keyPage{Keys: []keyView{}}
	keys = slices.DeleteFunc(keys, func(key queue.APIKey) bool { return key.ID <= c.query.Get("cursor") })
	if len(keys) > size {
		keys, page.NextCursor = keys[:size], keys[size-1].ID
	}
	for _, key := range keys {
		page.Keys = append(page.Keys, viewKey(key))
	}
	return c.reply(http.StatusOK, page)
}

func (c *call) revokeKey() error {
	id := c.r.PathValue("id")
	_, err := c.jobs.Queue.Key(c.ctx, id)
	if err == nil {
		err = c.jobs.Queue.DeleteKey(c.ctx, id)
	}
	if err != nil {
		return missing("key", err)
	}
	c.log(slog.LevelInfo, "key revoked", "id", id)
	return c.noContent()
}

func (c *call) describeCaller() error {
	return c.reply(http.StatusOK, identity{ID: c.keyID, Role: c.role.names()[0], Tenant: c.caller.Tenant, Kinds: c.caller.Kinds})
}

type webhookSecret struct {
	Secret string `json:"secret" doc:"A Standard Webhooks secret"`
}

func (c *call) getWebhookSecret() error {
	secret, err := c.jobs.Queue.WebhookSecret(c.ctx, c.caller.Tenant)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, webhookSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(secret)})
}
