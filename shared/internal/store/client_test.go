package store

import (
	"errors"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestRetiredConnectionsUseUpNoneOfACallsTries(t *testing.T) {
	t.Parallel()
	r := kit.Must(Open(Options{URL: kit.StartRedis(t).URL(), Namespace: "test"}))
	defer r.Close()
	kit.Eventually(t, "more idle connections than a call has tries", func() bool {
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() { r.Client.Do(t.Context(), "BLPOP", "nothing", 0.05) })
		}
		calls.Wait()
		return r.Client.PoolStats().IdleConns > 5
	})
	_ = r.Translate(errors.New("READONLY You can't write against a read only replica."))
	for range 10 {
		kit.Check(t, r.Client.Ping(t.Context()).Err())
	}
}
