package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
)

// settleTime is the longest wait for a replica or a failover.
const settleTime = time.Minute

// node is one server, with a connection that no fault touches.
type node struct {
	*kit.Redis
	admin *redis.Client
}

func startNode() (*node, error) {
	server, err := kit.LaunchRedis("--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0")
	if err != nil {
		return nil, err
	}
	return &node{Redis: server, admin: redis.NewClient(&redis.Options{Addr: server.Addr(), ReadTimeout: settleTime})}, nil
}

func (n *node) stop() {
	_ = n.admin.Close()
	n.Stop()
}

func (n *node) says(ctx context.Context, lines ...string) bool {
	info := n.admin.Info(ctx).Val()
	for _, line := range lines {
		if !strings.Contains(info, line+"\r\n") {
			return false
		}
	}
	return true
}

// redisSet is the primary, and the proxy through which the functions reach it.
// Only one deck's faults touch primary.
type redisSet struct {
	primary *node
	proxy   *faultproxy.Proxy
}

func startRedis() (*redisSet, error) {
	primary, err := startNode()
	if err != nil {
		return nil, err
	}
	proxy, err := faultproxy.Start(primary.Addr())
	if err != nil {
		primary.stop()
		return nil, err
	}
	return &redisSet{primary: primary, proxy: proxy}, nil
}

func (set *redisSet) stop() {
	set.proxy.Close()
	set.primary.stop()
}

func redisFaults() []fault {
	return []fault{
		{"redis: lose replies", loseReplies},
		{"redis: lose commands", loseCommands},
		{"redis: cut every connection", outage((*faultproxy.Proxy).Cut)},
		{"redis: swallow all traffic", outage((*faultproxy.Proxy).Stall)},
		{"redis: kill and restart", administer(func(_ context.Context, set *redisSet) error { return set.primary.Restart() })},
		{"redis: flush the scripts", administer(func(ctx context.Context, set *redisSet) error { return set.primary.admin.ScriptFlush(ctx).Err() })},
		{"redis: fill to the watermark", administer(fillTo(0.9))},
		{"redis: fill past maxmemory", administer(fillTo(1.2))},
		{"redis: fail over", administer(failOver)},
		// It is in this deck since no lease is reclaimed just after an outage.
		{"worker: freeze past its lease", freezePastLease},
	}
}

// administer sees a change to Redis through, even if the faults are called off meanwhile.
func administer(change func(context.Context, *redisSet) error) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		err := change(context.WithoutCancel(ctx), r.redis)
		if err != nil {
			r.giveUp(fmt.Errorf("a fault of Redis could not be carried out: %w", err))
		}
		return err == nil
	}
}

func loseReplies(ctx context.Context, r *run) bool {
	var seen atomic.Int64
	defer r.redis.proxy.OnReply(func(faultproxy.Command, faultproxy.Message) faultproxy.Action {
		switch throw := dice(r.seed, -2, r.hits("redis: lose replies"), int(seen.Add(1))).IntN(100); {
		case throw < 2:
			return faultproxy.Swallow
		case throw < 25:
			return faultproxy.HangUp
		}
		return faultproxy.Pass
	})()
	sleep(ctx, 2*time.Second)
	return seen.Load() > 20
}

func loseCommands(ctx context.Context, r *run) bool {
	var seen atomic.Int64
	defer r.redis.proxy.OnCommand(func(faultproxy.Command) faultproxy.Action {
		if seen.Add(1)%5 == 0 {
			return faultproxy.HangUp
		}
		return faultproxy.Pass
	})()
	sleep(ctx, time.Second)
	return seen.Load() >= 5
}

// outage lasts a whole lease every other time.
func outage(begin func(*faultproxy.Proxy)) func(context.Context, *run) bool {
	length := lease
	return func(ctx context.Context, r *run) bool {
		length = lease*3/2 - length
		begin(r.redis.proxy)
		defer r.redis.proxy.Restore()
		sleep(ctx, length)
		return true
	}
}

// fillTo lowers maxmemory for a while, so that the data is the given share of it.
func fillTo(share float64) func(context.Context, *redisSet) error {
	return func(ctx context.Context, set *redisSet) error {
		admin := set.primary.admin
		used, err := strconv.ParseFloat(admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
		if err != nil {
			return err
		}
		if err := admin.ConfigSet(ctx, "maxmemory", fmt.Sprint(int64(used/share))).Err(); err != nil {
			return err
		}
		sleep(ctx, 1500*time.Millisecond)
		return admin.ConfigSet(ctx, "maxmemory", "0").Err()
	}
}

// withReplica starts a replica, lets promote make it the primary, and stops the old one.
func (set *redisSet) withReplica(ctx context.Context, promote func(replica *node) error) error {
	replica, err := startNode()
	if err != nil {
		return err
	}
	old := set.primary
	set.primary = replica
	defer old.stop()
	host, port, _ := net.SplitHostPort(old.Addr())
	if err := replica.admin.Do(ctx, "REPLICAOF", host, port).Err(); err != nil {
		return err
	}
	// Until its rewrite ends, a new replica's own log lacks the data.
	if !await(ctx, settleTime, func() bool {
		return replica.says(ctx, "master_link_status:up", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0") &&
			old.admin.Do(ctx, "WAIT", 1, 1000).Val() == int64(1)
	}) {
		return errors.New("the replica did not catch up")
	}
	return promote(replica)
}

// failOver loses no write. The old primary stays for a while as a replica, with its connections open.
func failOver(ctx context.Context, set *redisSet) error {
	old := set.primary
	return set.withReplica(ctx, func(replica *node) error {
		if err := old.admin.Do(ctx, "FAILOVER").Err(); err != nil {
			return err
		}
		if !await(ctx, settleTime, func() bool { return replica.says(ctx, "role:master") }) {
			return errors.New("the replica was not promoted")
		}
		set.proxy.Switch(replica.Addr())
		sleep(ctx, time.Second)
		return nil
	})
}

// replicaLag is how much the asynchronous failover loses.
const replicaLag = 500 * time.Millisecond

// failOverLosingWrites promotes a replica that lacks the primary's last writes.
func failOverLosingWrites(ctx context.Context, set *redisSet) error {
	return set.withReplica(ctx, func(replica *node) error {
		err := replica.admin.Do(ctx, "REPLICAOF", "NO", "ONE").Err()
		sleep(ctx, replicaLag)
		set.proxy.Switch(replica.Addr())
		return err
	})
}
