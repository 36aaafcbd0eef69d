package faultproxy

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func connect(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, MaxRetries: -1, ReadTimeout: 2 * time.Second})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestDroppedReplyFollowsAScriptThatRanOnce(t *testing.T) {
	t.Parallel()
	server := kit.StartRedis(t)
	proxy := ForTest(t, server.Addr())
	const source = "return redis.call('INCR', 'n')"
	script := redis.NewScript(source)
	// Loaded behind the proxy's back, so it has to learn the source.
	kit.Check(t, script.Load(t.Context(), connect(t, server.Addr())).Err())
	client := connect(t, proxy.Addr())
	dropped := proxy.DropReply(func(c Command) bool { return c.Script == source })
	if err := script.Run(t.Context(), client, nil).Err(); err == nil {
		t.Fatal("the reply arrived")
	}
	<-dropped
	if n, err := script.Run(t.Context(), client, nil).Int(); n != 2 {
		t.Errorf("the second run gave %d, %v", n, err)
	}
}

func TestNothingPassesUntilRestore(t *testing.T) {
	t.Parallel()
	proxy := ForTest(t, kit.StartRedis(t).Addr())
	client := connect(t, proxy.Addr())
	for i, fault := range []func(){proxy.Cut, proxy.Stall} {
		fault()
		if client.Incr(t.Context(), "n").Err() == nil {
			t.Fatalf("a command passed fault %d", i)
		}
		proxy.Restore()
		if n, err := client.Incr(t.Context(), "n").Result(); n != int64(i+1) {
			t.Fatalf("after fault %d: %d, %v", i, n, err)
		}
	}
}

func TestSwitchLeavesOldConnectionsWithTheOldServer(t *testing.T) {
	t.Parallel()
	proxy := ForTest(t, kit.StartRedis(t).Addr())
	old := connect(t, proxy.Addr())
	old.Incr(t.Context(), "n")
	proxy.Switch(kit.StartRedis(t).Addr())
	before, after := old.Incr(t.Context(), "n").Val(), connect(t, proxy.Addr()).Incr(t.Context(), "n").Val()
	if before != 2 || after != 1 {
		t.Errorf("the old connection counts %d and a new one %d", before, after)
	}
}
