package submit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/internal/platform/stores/storekey"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const maxCacheControlBytes = 256

// savingOnRequest are the kinds that make a file only with save_file.
var savingOnRequest = []string{httpKind, "lambda.invoke"}

// HasPartInStores is false for a tenant whose part would be no folder, or would lie in another's.
func HasPartInStores(tenant string) bool {
	return tenant == store.AnyTenant || !strings.Contains(tenant, "/") && storekey.Check(tenant) == nil
}

// mayUse tells no unknown store from a forbidden one, so a key cannot probe for names.
func (c Caller) mayUse(field, name, key string) error {
	switch tenant := cmp.Or(c.Tenant, c.actsFor); {
	case (c.Stores != nil || tenant != store.AnyTenant) && !slices.Contains(c.Stores, name):
		return forbid(field, "%.64q is not among this key's stores", name)
	case tenant != store.AnyTenant && !strings.HasPrefix(key, tenant+"/"):
		return forbid(field, "a tenant's key may use only the keys under %q", tenant+"/")
	}
	return nil
}

// submitterOf gives the rights to the stores with which a job's input was accepted.
func submitterOf(record queue.Record) Caller {
	caller := Caller{Stores: record.Spec.Stores}
	if record.Spec.OwnScope && !record.Spec.BackendInput {
		caller.Tenant = record.Tenant
	}
	return caller
}

// ForChildOf leaves a worker no more of the stores than the job that it is running has.
func (c Caller) ForChildOf(parent queue.Record) Caller {
	allowed := parent.Spec.Stores
	if parent.Spec.OwnScope {
		c.actsFor = parent.Tenant
	} else if allowed == nil {
		return c
	}
	own := c.Stores
	c.Stores = slices.DeleteFunc(append([]string{}, allowed...), func(name string) bool { return own != nil && !slices.Contains(own, name) })
	return c
}

func (s *Service) checkPlace(caller Caller, field, name, key string) error {
	if err := caller.mayUse(field, name, key); err != nil {
		return err
	}
	if _, known := s.Stores[name]; !known {
		return job.Invalid(field, "%.64q is not a name under stores in the configuration file", name)
	}
	return nil
}

func (s *Service) checkSaveTo(caller Caller, to job.SaveTo, kind Kind, input json.RawMessage) error {
	if to == (job.SaveTo{}) {
		return nil
	}
	var asked struct {
		SaveFile bool `json:"save_file"`
	}
	_ = json.Unmarshal(input, &asked) // The kind has checked it.
	switch badKey := storekey.Check(to.Key); {
	case to.Store == "":
		return job.Invalid("save_to.store", "is required")
	case badKey != nil:
		return job.Invalid("save_to.key", "%v", badKey)
	case len(to.CacheControl) > maxCacheControlBytes || !httpguts.ValidHeaderFieldValue(to.CacheControl):
		return job.Invalid("save_to.cache_control", "must be one line of at most %d bytes, such as \"public, max-age=31536000\"", maxCacheControlBytes)
	case !kind.mayMakeFile():
		return job.Invalid("save_to", "does not apply to %s, which makes no file", kind.Name)
	case slices.Contains(savingOnRequest, kind.Name) && !asked.SaveFile:
		return job.Invalid("save_to", "needs a file: add save_file to the input")
	}
	return s.checkPlace(caller, "save_to", to.Store, to.Key)
}
