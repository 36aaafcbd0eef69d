package promises

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestSafeDefaultsHoldForWhatTheReleaseStored(t *testing.T) {
	t.Parallel()
	env := append(newWorld(t).env, "REDIS_URL="+kit.StartRedis(t).URL(), "SLUICE_ADMIN_KEY="+adminKey)
	old, api := kit.Launch(t, releasedServer(t), env...)
	api.Key, api.Patient = adminKey, true
	makeKey := func(body string) (made struct{ ID, Key string }) {
		kit.Check(t, api.Call(http.MethodPost, "/v1/keys", body, &made))
		return made
	}
	const rarely = `{"cron": "0 0 29 2 *", "job": {"kind": "echo", "input": 1}}`
	tenant, backend, viewer := makeKey(`{"tenant": "acme"}`), makeKey(`{"role": "service"}`), makeKey(`{"role": "viewer"}`)
	for _, key := range []string{tenant.Key, backend.Key} {
		kit.Check(t, api.As(key).Call(http.MethodPut, "/v1/schedules/s", rarely, nil))
	}
	api.Pause("echo", true)
	secret := api.Submit(`{"kind": "http.request", "tenant": "acme", "delay": "1h", "input": {"endpoint": "shop", "headers": {"Authorization": "hush"}}}`).ID
	api.Submit(`{"kind": "echo", "input": "` + strings.Repeat("over 16 KiB ", 2000) + `"}`)
	old.Kill()

	elsewhere := sluice(t, "serve")
	elsewhere.Env = kit.Environment(append(env, "SLUICE_DATA="+t.TempDir())...)
	defer time.AfterFunc(kit.Patience, func() { _ = elsewhere.Process.Kill() }).Stop()
	if output, err := elsewhere.CombinedOutput(); err == nil || !strings.Contains(string(output), "is not this Redis's blob store") {
		t.Errorf("started from another folder, it gives %v: %s", err, output)
	}

	api = upgraded(t, env)
	for _, request := range []string{
		`{"kind": "email.send", "input": {"from": "a@example.com", "to": "b@example.org", "subject": "s", "text": "t"}}`,
		`{"kind": "lambda.invoke", "input": {"function": "summarise"}}`, `{"kind": "http.request", "input": {"endpoint": "shop"}}`,
	} {
		api.As(tenant.Key).Do(http.MethodPost, "/v1/jobs", request).Refused(http.StatusForbidden)
	}
	if own, shown := api.Job(secret).Input, api.As(tenant.Key).Job(secret).Input; !strings.Contains(string(own), "hush") || strings.Contains(string(shown), "hush") {
		t.Errorf("the backend sees %s, and the tenant %s", own, shown)
	}

	successor := makeKey(`{"role": "service"}`)
	for _, revoked := range []string{makeKey(`{"role": "service"}`).ID, viewer.ID, tenant.ID, backend.ID + "?successor=" + successor.ID} {
		kit.Check(t, api.Call(http.MethodDelete, "/v1/keys/"+revoked, nil, nil))
	}
	for path, want := range map[string]string{"s?scope=acme": `"last_error":"key_revoked"`, "s": `"key_id":"` + successor.ID + `","next_at"`} {
		if got := api.Do(http.MethodGet, "/v1/schedules/"+path, nil).Body; !strings.Contains(string(got), want) {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

// upgraded starts this tree on what the release stored, and waits until that is migrated.
func upgraded(t *testing.T, env []string) kit.Client {
	_, api := kit.Launch(t, sluice(t, "serve"), env...)
	api.Key, api.Patient = adminKey, true
	kit.Eventually(t, "the migration", func() bool { return api.Call(http.MethodGet, "/v1/queues", nil, nil) == nil })
	return api
}
