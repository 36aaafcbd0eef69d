//go:build linux

package lambda

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
)

func TestNoFunctionRunsOnARedisThatEvicts(t *testing.T) {
	t.Parallel()
	c := deployed(t, map[string]string{"REDIS_URL": likeElastiCache(t, "--maxmemory-policy", "volatile-lru").URL()})
	for _, function := range []string{"Dispatcher", "Worker", "Reaper"} {
		if reply, _ := c.tryInvoke(function, []byte("{}")); !strings.Contains(string(reply), "noeviction") {
			t.Errorf("%s gives %s", function, reply)
		}
	}
	for _, path := range []string{"/healthz", "/v1/queues"} {
		if p := c.gateway().Do(http.MethodGet, path, nil).Refused(http.StatusServiceUnavailable); p.Code != "unfit_store" {
			t.Errorf("%s gives %+v", path, p)
		}
	}
}

func TestOnlyTheLatestDeploysScheduledFunctionsSetTheLimits(t *testing.T) {
	t.Parallel()
	redis := likeElastiCache(t).URL()
	deploy := func(at, limit string) *cloud {
		file := kit.TempFile(t, "sluice.yaml", "queues: {echo: {concurrency: "+limit+"}}")
		return deployed(t, map[string]string{"REDIS_URL": redis, "SLUICE_CONFIG": file, "SLUICE_DEPLOYED_AT": at})
	}
	old, current, coming := deploy("2026-12-01T09:00:00Z", "1"), deploy("2026-12-02T09:00:00Z", "2"), deploy("2026-12-03T09:00:00Z", "3")
	for _, step := range []struct {
		of              *cloud
		function, event string
		want            int
	}{
		{old, "Reaper", "{}", 1}, {current, "Dispatcher", `{"run_for": "10ms"}`, 2},
		{old, "Dispatcher", `{"run_for": "10ms"}`, 2}, {old, "Worker", "{}", 2}, {coming, "Worker", "{}", 2}, {coming, "Reaper", "{}", 3},
	} {
		step.of.invoke(step.function, step.event, new(any))
		var queue struct{ Concurrency int }
		if old.gateway().Get("/v1/queues/echo", &queue); queue.Concurrency != step.want {
			t.Errorf("after the %s of %s the limit is %d, want %d", step.function, step.of.settings["SLUICE_DEPLOYED_AT"], queue.Concurrency, step.want)
		}
	}
}

func TestTheMigrationWaitsUntilTheDeployCannotRollBack(t *testing.T) {
	t.Parallel()
	redis := likeElastiCache(t)
	client := kit.Connect(t, "redis://:"+redisPassword+"@"+redis.Addr())
	for status, migrates := range map[string]bool{
		"UPDATE_IN_PROGRESS": false, "UPDATE_ROLLBACK_IN_PROGRESS": false, "UPDATE_FAILED": false, "unreadable": false,
		"UPDATE_COMPLETE_CLEANUP_IN_PROGRESS": true, "UPDATE_COMPLETE": true,
	} {
		name := strings.ToLower(status)
		stack, meta := fakeaws.Stack{Name: "sluice", Status: status}, "{"+name+"}:meta"
		c := deployed(t, map[string]string{"REDIS_URL": redis.URL(), "SLUICE_NAMESPACE": name, "SLUICE_STACK": stack.ID()})
		if status != "unreadable" {
			c.stacks.Add(stack)
		}
		kit.Check(t, client.HSet(t.Context(), meta, "format", "1").Err())
		api := c.gateway()
		if p := api.Do(http.MethodGet, "/healthz", nil).Refused(http.StatusServiceUnavailable); p.Code != "migrating" {
			t.Errorf("%s: /healthz gives %+v", status, p)
		}
		reply, _ := c.tryInvoke("Dispatcher", []byte(`{"run_for": "10ms"}`))
		if migrates {
			api.Submit(`{"kind":"echo","input":1}`)
		} else if stored := client.HGetAll(t.Context(), meta).Val(); len(stored) != 1 || stored["format"] != "1" || !strings.Contains(string(reply), "which waits until") {
			t.Errorf("%s: the dispatcher said %s, and left %v", status, reply, stored)
		}
	}
}
