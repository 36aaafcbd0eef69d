package submit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const httpKind = "http.request"

// operatorKinds act in the operator's name, so a tenant's key has them only where it names them.
var operatorKinds = []string{"email.send", "lambda.invoke"}

// Caller is who submits.
type Caller struct {
	// Tenant is the one tenant that the caller acts as, or store.AnyTenant. It is also the caller's scope.
	Tenant string `json:"tenant,omitempty"`
	// Kinds are those that it may run. Empty means all, less operatorKinds for a tenant.
	Kinds []string `json:"kinds,omitempty"`
	// Endpoints are those that it may call. Nil means none for a tenant, and all for the others.
	Endpoints []string `json:"endpoints,omitzero"`
	// Stores are those that its jobs may use, with the same meaning for nil.
	Stores []string `json:"stores,omitzero"`
	// StandIn says that the echo provider was all there was when it asked. Only then may that answer its jobs.
	StandIn bool `json:"stand_in,omitempty"`
	// BaseURL is the API's address as it used it, if it came through the API.
	BaseURL string `json:"base_url,omitempty"`
	// Trace is its traceparent header, if valid.
	Trace string `json:"trace,omitempty"`

	// actsFor is the tenant to whose part of the stores a worker's calls are kept.
	actsFor string
}

// With gives the caller a stored key's rights.
func (c Caller) With(key access.Key) Caller {
	c.Tenant, c.Kinds, c.Endpoints, c.Stores = key.Tenant, key.Kinds, key.Endpoints, key.Stores
	return c
}

// LimitedBy leaves the caller only the rights that other has too. other is of the same scope, or of the shared one.
func (c Caller) LimitedBy(other Caller) (Caller, error) {
	named := slices.Concat(c.Kinds, other.Kinds)
	slices.Sort(named)
	kinds := slices.DeleteFunc(slices.Compact(named), func(kind string) bool { return c.MayRun(kind) != nil || other.MayRun(kind) != nil })
	if len(kinds) == 0 && len(named) > 0 {
		return c, forbid("kind", "this key may run none of the kinds that the schedule's may")
	}
	inBoth := func(own, others []string) []string {
		switch {
		case others == nil && other.Tenant == store.AnyTenant:
			return own
		case own == nil && c.Tenant == store.AnyTenant:
			return others
		}
		return slices.DeleteFunc(append([]string{}, own...), func(name string) bool { return !slices.Contains(others, name) })
	}
	c.Kinds, c.Endpoints, c.Stores = kinds, inBoth(c.Endpoints, other.Endpoints), inBoth(c.Stores, other.Stores)
	return c, nil
}

// Forbidden is a field that the caller may not set as it did.
type Forbidden struct{ job.FieldError }

func forbid(field, format string, args ...any) error {
	return &Forbidden{job.FieldError{Field: field, Message: fmt.Sprintf(format, args...)}}
}

// TenantFor gives the tenant that the caller acts for when it names one, or none.
func (c Caller) TenantFor(named string) (string, error) {
	if c.Tenant != store.AnyTenant && named != "" && named != c.Tenant {
		return "", forbid("tenant", "this key acts only as its own tenant")
	}
	return cmp.Or(c.Tenant, named, DefaultTenant), CheckTenant(named)
}

// CheckTenant refuses a name that no job or key may be given. Sluice's own jobs tell of other tenants.
func CheckTenant(name string) error {
	if name == queue.CarriersTenant || name == "sluice:alerts" {
		return job.Invalid("tenant", "%s is Sluice's own: choose another name", name)
	}
	return CheckText("tenant", name, MaxTenantBytes)
}

// MayRun gives a *Forbidden for a kind that is not the caller's to run.
func (c Caller) MayRun(kind string) error {
	switch {
	case slices.Contains(c.Kinds, kind):
		return nil
	case len(c.Kinds) > 0:
		return forbid("kind", "this key may run only %s", strings.Join(c.Kinds, ", "))
	case c.Tenant != store.AnyTenant && slices.Contains(operatorKinds, kind):
		return forbid("kind", "a tenant's key may run %s only if its kinds name it", kind)
	}
	return nil
}

// MayWork gives a *Forbidden for a kind that is not a worker's or an admin's to declare and claim.
func (c Caller) MayWork(field, kind string) error {
	if len(c.Kinds) > 0 && !slices.Contains(c.Kinds, kind) {
		return forbid(field, "this key may work only on %s", strings.Join(c.Kinds, ", "))
	}
	return nil
}

func (c Caller) limitsEndpointsOf(kind string) bool {
	return kind == httpKind && (c.Endpoints != nil || c.Tenant != store.AnyTenant)
}

// mayCall takes an input with stand-ins for its references. It tells no
// unknown endpoint from a forbidden one, so a key cannot probe for names.
func (c Caller) mayCall(kind string, input json.RawMessage) error {
	if !c.limitsEndpointsOf(kind) {
		return nil
	}
	switch endpoint, known := endpointOf(input); {
	case !known:
		return forbid("input.endpoint", "this key may not take its endpoint from a parent's result")
	case endpoint != "" && !slices.Contains(c.Endpoints, endpoint):
		return forbid("input.endpoint", "is not among this key's endpoints")
	}
	return nil
}

// endpointOf reads such an input. It is not known if a parent's result is to give it.
func endpointOf(input json.RawMessage) (endpoint string, known bool) {
	var request struct{ Endpoint string }
	_ = json.Unmarshal(input, &request) // The kind refuses what does not fit.
	return request.Endpoint, !bytes.Equal(input, strictjson.String(standIn)) && !strings.Contains(request.Endpoint, standIn)
}
