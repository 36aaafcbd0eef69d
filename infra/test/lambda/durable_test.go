//go:build linux

package lambda

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestDurableProfilesSettingsReachAClusterOverTLS(t *testing.T) {
	t.Parallel()
	secure := kit.NewRedisTLS(t)
	server := likeElastiCache(t, slices.Concat(secure.Args, kit.ClusterArgs(t), []string{"--tls-cluster", "yes"})...)
	kit.FormCluster(t, "redis://:"+redisPassword+"@"+server.Addr())

	c := deployed(t, map[string]string{"REDIS_URL": "rediss://" + secure.Addr, "REDIS_CLUSTER": "true", "SSL_CERT_FILE": secure.File})
	api := c.gateway()
	j := api.Submit(`{"kind":"echo","input":{}}`)
	api.Await(j.ID, job.Done)
	api.Get("/healthz", &struct{}{})
	if c.invoke("Reaper", "{}", &struct{}{}); !strings.Contains(c.sandboxesOf("Reaper")[0].log(), "RedisMemoryPercent") {
		t.Error("the reaper does not report the primary's memory")
	}
}
