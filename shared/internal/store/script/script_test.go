package script

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
)

func TestCallersThatAllFindAScriptMissingSendItsTextOnce(t *testing.T) {
	const callers = 20
	for _, way := range []string{"Run", "RunThen"} {
		t.Run(way, func(t *testing.T) {
			proxy := faultproxy.ForTest(t, kit.StartRedis(t).Addr())
			client := kit.Connect(t, proxy.URL()+"?pool_size=20")
			var refused, texts atomic.Int32
			allRefused := make(chan struct{})
			proxy.OnReply(func(c faultproxy.Command, reply faultproxy.Message) faultproxy.Action {
				if c.Name == "EVAL" {
					texts.Add(1)
				} else if c.Name == "EVALSHA" && reply.IsError() {
					if refused.Add(1) == callers {
						close(allRefused)
					}
					<-allRefused
				}
				return faultproxy.Pass
			})

			count := New(fstest.MapFS{"count.lua": {Data: []byte("#!lua\nreturn redis.call('INCR', KEYS[1])\n")}}, "count.lua")
			var calls sync.WaitGroup
			for range callers {
				calls.Go(func() {
					var call *redis.Cmd
					if way == "Run" {
						call = count.Run(t.Context(), client, []string{"runs"})
					} else {
						call = count.RunThen(t.Context(), client, func(pipe redis.Pipeliner) { pipe.Ping(t.Context()) }, []string{"runs"})
					}
					if call.Err() != nil {
						t.Error(call.Err())
					}
				})
			}
			calls.Wait()
			if runs, _ := client.Get(t.Context(), "runs").Int(); runs != callers || texts.Load() != 1 {
				t.Errorf("%d callers ran it %d times, and sent its text %d times", callers, runs, texts.Load())
			}
		})
	}
}
