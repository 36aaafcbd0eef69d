package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrUnfit means that Sluice must not run on its stores as they are set up.
var ErrUnfit = errors.New("Sluice cannot run here") //nolint:staticcheck // It begins with a name.

// Unfit makes an ErrUnfit that says what to change.
func Unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfit, fmt.Sprintf(format, args...))
}

//go:embed rights.lua
var rightsSource string

// commands are those that Sluice cannot do without, each with valid arguments. K is a key or a channel.
const commands = `BLMOVE K K LEFT RIGHT 1, DEL K, EVAL s 1 K, EVALSHA s 1 K, EXEC, EXISTS K, GET K, HDEL K f, HGET K f, HGETALL K,
	HINCRBY K f 1, HKEYS K, HLEN K, HMGET K f, HSCAN K 0, HSET K f v, HSETNX K f v, HVALS K,
	LLEN K, LMOVE K K LEFT RIGHT, LPOP K, LRANGE K 0 0, LREM K 1 v, LTRIM K 0 0,
	MGET K, MSET K v, MULTI, PEXPIRE K 1, PUBLISH K v, RENAME K K, RPUSH K v, SADD K v, SCARD K, SET K v, SMEMBERS K, SRANDMEMBER K, SREM K v,
	STRLEN K, SUBSCRIBE K, TIME, UNLINK K, UNSUBSCRIBE K, XADD K * f v, XLEN K, XRANGE K - +, XREAD STREAMS K 0, XTRIM K MINID 0, ZADD K 1 v, ZCARD K,
	ZCOUNT K 0 1, ZINCRBY K 1 v, ZMSCORE K v, ZRANGE K 0 0, ZRANGEBYSCORE K 0 1, ZRANK K v, ZREM K v, ZREMRANGEBYSCORE K 0 1, ZREVRANGE K 0 0,
	ZREVRANGEBYSCORE K 1 0, ZSCAN K 0, ZSCORE K v`

// CheckRights gives ErrUnfit if Redis refuses the login, or its user lacks a right.
// Else a script would fail halfway, long after its job was accepted.
func (r *Redis) CheckRights(ctx context.Context) error {
	missing, err := Command(ctx, r, func(ctx context.Context) ([]string, error) {
		return r.Client.Eval(ctx, rightsSource, []string{r.Prefix + "job:any"}, commands).StringSlice()
	})
	if refusal, ok := errors.AsType[redis.Error](err); ok && (redis.IsAuthError(refusal) || redis.IsPermissionError(refusal)) {
		return Unfit("Redis refuses the user or password of REDIS_URL, or that user's scripts on the keys %s*: %v", r.Prefix, refusal)
	}
	if len(missing) == 0 {
		return err
	}
	return Unfit("the Redis user may not run %s. It needs those commands, the keys ~%[2]s* and the channels &%[2]s*", strings.Join(missing, ", "), r.Prefix)
}

// CheckKeepsWrites gives ErrUnfit if Redis says that it evicts keys, or has no append-only log.
func (r *Redis) CheckKeepsWrites(ctx context.Context) error {
	memory, err := r.Info(ctx, "memory")
	if err != nil {
		return err
	}
	// INFO cannot tell: a managed server that loses nothing has no such log either. It refuses CONFIG.
	settings, err := ask(ctx, r, func(ctx context.Context, node redis.Cmdable) (map[string]string, error) {
		return node.ConfigGet(ctx, "appendonly").Result()
	})
	var faults []string
	if policy := memory["maxmemory_policy"]; policy != "" && policy != "noeviction" {
		faults = append(faults, "it evicts keys by "+policy+", so set maxmemory-policy to noeviction")
	}
	if settings["appendonly"] == "no" {
		faults = append(faults, "it keeps no log of its writes, so set appendonly to yes")
	}
	if len(faults) == 0 {
		return err
	}
	return Unfit("this Redis can lose jobs: %s. To run on it as it is, set SLUICE_ACCEPT_LOSS=true", strings.Join(faults, "; "))
}

// Info gives the fields of a section of INFO, or none where the server does not say.
func (r *Redis) Info(ctx context.Context, section string) (map[string]string, error) {
	text, err := ask(ctx, r, func(ctx context.Context, node redis.Cmdable) (string, error) { return node.Info(ctx, section).Result() })
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, err
}

// ask puts a question about the primary itself. One that it will not answer gives the zero value.
func ask[T any](ctx context.Context, r *Redis, question func(context.Context, redis.Cmdable) (T, error)) (T, error) {
	return Command(ctx, r, func(ctx context.Context) (answer T, err error) {
		node, err := r.Primary(ctx)
		if err != nil {
			return answer, err
		}
		answer, err = question(ctx, node)
		if _, refused := errors.AsType[redis.Error](err); refused {
			err = nil
		}
		return answer, err
	})
}
