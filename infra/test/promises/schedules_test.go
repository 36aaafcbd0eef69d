package promises

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestSchedulesThatTheReleaseStoredAreListedByName(t *testing.T) {
	t.Parallel()
	env := append(newWorld(t).env, "REDIS_URL="+kit.StartRedis(t).URL(), "SLUICE_ADMIN_KEY="+adminKey)
	old, api := kit.Launch(t, releasedServer(t), env...)
	api.Key, api.Patient = adminKey, true
	put := func(names ...string) {
		for _, name := range names {
			api.Do(http.MethodPut, "/v1/schedules/"+name, `{"cron":"@yearly","job":{"kind":"echo","input":1}}`).Want(http.StatusOK)
		}
	}
	put("e", "D-report", "a-report", "c", "f")
	old.Kill()

	api = upgraded(t, env)
	put("b")
	api.Do(http.MethodDelete, "/v1/schedules/e", nil).Want(http.StatusNoContent)
	for query, want := range map[string]string{
		"": "a-report b c D-report f", "tenant=default": "a-report b c D-report f", "name=REPORT": "a-report D-report",
		"name=report&cursor=1": "D-report", "name=report&tenant=other": "",
	} {
		var page struct{ Schedules []struct{ Name string } }
		api.Get("/v1/schedules?"+query, &page)
		var names []string
		for _, schedule := range page.Schedules {
			names = append(names, schedule.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q lists %q, want %q", query, got, want)
		}
	}
}
