package api

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const maxKeysInPage, maxKeyNameBytes = 1000, 256

type keyRequest struct {
	Name      string    `json:"name,omitempty" doc:"What it is for, in up to 256 bytes"`
	ExpiresAt time.Time `json:"expires_at,omitzero" doc:"From then on it counts as revoked, and its schedules stop with key_expired. It stays listed until it is deleted"`
	Role      string    `json:"role,omitempty" enum:"tenant,service,viewer,admin,monitor,worker" doc:"tenant by default"`
	Tenant    string    `json:"tenant,omitempty" doc:"Required for the role tenant, and only for it"`
	Kinds     []string  `json:"kinds,omitempty" doc:"The only kinds that it may submit, retry, signal or redrive. By default all, less email.send and lambda.invoke for a tenant. Required for a worker, whose kinds need not be declared yet"`
	Endpoints []string  `json:"endpoints,omitzero" doc:"The named endpoints that it may call, a worker's by its steps, and never by a name from a parent's result. By default none for a tenant, and all for the others"`
	Stores    []string  `json:"stores,omitzero" doc:"The stores that its jobs may use, a tenant's only under TENANT/, so that name has no slash. By default none for a tenant, and all for the others"`
}

type identity struct {
	ID        string    `json:"id,omitempty" doc:"Absent for the first admin key, and while authentication is off"`
	Name      string    `json:"name,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Role      string    `json:"role" enum:"tenant,service,viewer,admin,monitor,worker"`
	Tenant    string    `json:"tenant,omitempty"`
	Kinds     []string  `json:"kinds,omitempty"`
	Endpoints []string  `json:"endpoints,omitzero"`
	Stores    []string  `json:"stores,omitzero"`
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

func viewKey(key access.Key) keyView {
	return keyView{CreatedAt: key.CreatedAt, identity: identity{
		ID: key.ID, Name: key.Name, ExpiresAt: key.ExpiresAt, Role: key.Role, Tenant: key.Tenant, Kinds: key.Kinds, Endpoints: key.Endpoints, Stores: key.Stores,
	}}
}

func (s *server) checkKeyRequest(c *web.Call, request keyRequest) error {
	switch role := web.RoleNamed(request.Role); {
	case role == 0:
		return job.Invalid("role", "must be tenant, service, viewer, admin, monitor or worker")
	case role == web.RoleTenant && request.Tenant == "":
		return job.Invalid("tenant", "is required for a key whose role is tenant")
	case role != web.RoleTenant && request.Tenant != "":
		return job.Invalid("tenant", "cannot limit a %s key, which sees every tenant", request.Role)
	case request.Kinds != nil && role&(web.RoleTenant|web.RoleService|web.RoleWorker) == 0:
		return job.Invalid("kinds", "can limit only a tenant, service or worker key")
	case len(request.Kinds) == 0 && role == web.RoleWorker:
		return job.Invalid("kinds", "is required for a key whose role is worker")
	case request.Endpoints != nil && role&(web.RoleTenant|web.RoleService|web.RoleWorker) == 0:
		return job.Invalid("endpoints", "can limit only a tenant, service or worker key")
	case request.Stores != nil && role&(web.RoleTenant|web.RoleService|web.RoleWorker) == 0:
		return job.Invalid("stores", "can limit only a tenant, service or worker key")
	case len(request.Stores) > 0 && !submit.HasPartInStores(request.Tenant):
		return job.Invalid("stores", "cannot be given to a tenant whose name is not fit for a folder: it has a slash or a control character, or starts with a dot")
	case request.Kinds != nil && len(request.Kinds) == 0:
		return job.Invalid("kinds", "is empty: name a kind, or leave it out")
	case !request.ExpiresAt.IsZero() && !request.ExpiresAt.After(time.Now()):
		return job.Invalid("expires_at", "has passed")
	}
	return cmp.Or(
		submit.CheckText("name", request.Name, maxKeyNameBytes),
		s.checkKeyKinds(c, request),
		checkNames("endpoints", request.Endpoints, s.Endpoints),
		checkNames("stores", request.Stores, slices.Sorted(maps.Keys(s.Submit.Stores))),
		submit.CheckTenant(request.Tenant),
	)
}

// checkKeyKinds lets a worker's key name kinds that it has yet to declare.
func (s *server) checkKeyKinds(c *web.Call, request keyRequest) (err error) {
	if web.RoleNamed(request.Role) == web.RoleWorker {
		for i, name := range request.Kinds {
			err = cmp.Or(err, submit.CheckKindName(fmt.Sprintf("kinds[%d]", i), name))
		}
		return err
	}
	if len(request.Kinds) == 0 {
		return nil
	}
	kinds, _, err := s.Submit.AllKinds(c.Ctx)
	return cmp.Or(err, checkNames("kinds", request.Kinds, kinds.Public()))
}

func checkNames(field string, names, known []string) error {
	for i, name := range names {
		if !slices.Contains(known, name) {
			return job.Invalid(fmt.Sprintf("%s[%d]", field, i), "%.80q is not one of the %s: %s", name, field, cmp.Or(strings.Join(known, ", "), "none is configured"))
		}
	}
	return nil
}

// sortedSet keeps an empty list apart from none.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *server) createKey(c *web.Call) error {
	var request keyRequest
	if err := c.DecodeOptional(&request); err != nil {
		return err
	}
	request.Role = cmp.Or(request.Role, "tenant")
	if err := s.checkKeyRequest(c, request); err != nil {
		return err
	}
	stored := access.Key{
		ID: queue.NewID(), Role: request.Role, Tenant: request.Tenant, CreatedAt: time.Now().UTC().Truncate(time.Millisecond),
		Kinds: sortedSet(request.Kinds), Endpoints: sortedSet(request.Endpoints), Stores: sortedSet(request.Stores), Traced: true,
		Name: request.Name, ExpiresAt: request.ExpiresAt.UTC(),
	}
	view := viewKey(stored)
	view.Key = web.KeyPrefix + stored.ID + "_" + rand.Text()
	stored.Hash = web.HashOf(view.Key)
	if err := s.Access.PutKey(c.Ctx, stored); err != nil {
		return err
	}
	c.Log(slog.LevelInfo, "key made", "id", stored.ID, "role", stored.Role, "tenant", stored.Tenant)
	return c.Reply(http.StatusCreated, view)
}

func (s *server) listKeys(c *web.Call) error {
	size, err := c.IntQuery("limit", maxKeysInPage, 1, maxKeysInPage)
	if err != nil {
		return err
	}
	keys, err := s.Access.Keys(c.Ctx, c.Query.Get("tenant"))
	if err != nil {
		return err
	}
	page := keyPage{Keys: []keyView{}}
	keys = slices.DeleteFunc(keys, func(key access.Key) bool { return key.ID <= c.Query.Get("cursor") })
	if len(keys) > size {
		keys, page.NextCursor = keys[:size], keys[size-1].ID
	}
	for _, key := range keys {
		page.Keys = append(page.Keys, viewKey(key))
	}
	return c.Reply(http.StatusOK, page)
}

func (s *server) describeCaller(c *web.Call) error {
	if c.KeyID == "" {
		return c.Reply(http.StatusOK, identity{Role: c.Role.Names()[0]})
	}
	key, err := s.Access.Key(c.Ctx, c.KeyID)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, viewKey(key).identity)
}

type webhookSecret struct {
	Secret string `json:"secret" doc:"A Standard Webhooks secret"`
}

func (s *server) getWebhookSecret(c *web.Call) error {
	secret, err := s.Access.WebhookSecret(c.Ctx, c.Caller.Tenant)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, webhookSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(secret)})
}
