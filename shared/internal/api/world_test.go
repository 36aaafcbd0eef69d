package api_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// world is a server with authentication on, and two tenants that are new to it.
type world struct {
	admin, owner, stranger      kit.Client
	ownerTenant, strangerTenant string
}

func newWorld(t *testing.T, server *testapp.Server) world {
	t.Helper()
	w := world{admin: server.Client, ownerTenant: "owner-" + rand.Text(), strangerTenant: "stranger-" + rand.Text()}
	w.admin.T = t
	w.owner, w.stranger = keyFor(w.admin, "tenant", w.ownerTenant), keyFor(w.admin, "tenant", w.strangerTenant)
	return w
}

// startKeyed starts a server with an admin key, a provider "llm" that greets, and the changed settings.
func startKeyed(t *testing.T, change func(*config.Settings), kinds ...job.Definition) *testapp.Server {
	t.Helper()
	settings := testapp.Settings(t)
	settings.AdminKey = "admin-" + rand.Text()
	settings.File.Providers = map[string]config.Provider{"llm": {URL: fakeprovider.ForTest(t, greet).URL()}}
	if change != nil {
		change(&settings)
	}
	return testapp.Start(t, settings, kinds...)
}

// keyFor gives a client with a new key.
func keyFor(admin kit.Client, role, tenant string, kinds ...string) kit.Client {
	admin.T.Helper()
	var made struct{ Key string }
	admin.Do(http.MethodPost, "/v1/keys", map[string]any{"role": role, "tenant": tenant, "kinds": kinds}).Want(http.StatusCreated).Into(&made)
	return admin.As(made.Key)
}

func echoJob(input string) job.Request {
	return job.Request{Kind: "echo", Input: json.RawMessage(input)}
}

// heldJob stays queued for as long as a test lasts.
func heldJob() map[string]any { return map[string]any{"kind": "echo", "input": "held", "delay": "1h"} }

// greet answers "Hello there" for any model but "refused".
func greet(call fakeprovider.Call) fakeprovider.Reply {
	if call.Model == "refused" {
		return notToday
	}
	return fakeprovider.Reply{Text: "Hello there", Tokens: 5}
}

var notToday = fakeprovider.Reply{Status: http.StatusBadRequest, Code: "invalid_request_error", Message: "not today"}
