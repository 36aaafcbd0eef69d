package promises

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestAmbiguousCronThatTheReleaseStoredKeepsItsTicks(t *testing.T) {
	t.Parallel()
	env := append(newWorld(t).env, "REDIS_URL="+kit.StartRedis(t).URL(), "SLUICE_ADMIN_KEY="+adminKey)
	old, api := kit.Launch(t, releasedServer(t), env...)
	api.Key, api.Patient = adminKey, true
	type schedule struct {
		Cron   string
		NextAt time.Time `json:"next_at"`
		LastAt time.Time `json:"last_at"`
		LastID string    `json:"last_id"`
	}
	const input = `{"cron":"?","n":12345678901234567890}`
	put := func(name int, cron string) (stored schedule) {
		body := fmt.Sprintf(`{"cron": %s, "job": {"kind": "echo", "input": %s}}`, kit.Encode(cron), input)
		kit.Check(t, api.Call(http.MethodPut, fmt.Sprint("/v1/schedules/", name), body, &stored))
		return stored
	}
	spellings := [][2]string{
		{"*/2 * * * ? *", "*/2 * * * * *"}, {"0 9, 18 29 2 *", "0 9 18 29 2 *"}, {" 0\t12\u00a0? 29 2 ?", "0 12 * 29 2 ?"},
		{",0 1,,2 29 2 ,", "0 1,2 29 2 *"}, {"0  0 12 29 2 ?", "0  0 12 29 2 ?"}, {"@yearly", "@yearly"},
	}
	var before []schedule
	for name, spelling := range spellings {
		before = append(before, put(name, spelling[0]))
	}
	old.Kill()

	api = upgraded(t, env)
	for name, spelling := range spellings {
		var after schedule
		if api.Get(fmt.Sprint("/v1/schedules/", name), &after); after.Cron != spelling[1] {
			t.Errorf("%q is now %q, want %q", spelling[0], after.Cron, spelling[1])
		}
		// A new schedule of that spelling shows how it is read now.
		if again := put(100+name, after.Cron); name > 0 && before[name].NextAt.After(time.Now()) && !again.NextAt.Equal(before[name].NextAt) {
			t.Errorf("%q ticks at %s, and did at %s", after.Cron, again.NextAt, before[name].NextAt)
		}
	}
	var often schedule
	migrated := time.Now()
	kit.Eventually(t, "a tick", func() bool {
		api.Get("/v1/schedules/0", &often)
		return often.LastAt.After(migrated) && often.LastID != ""
	})
	if got := string(api.Job(often.LastID).Input); !strings.Contains(got, input) {
		t.Errorf("its job's input is %s", got)
	}
}
