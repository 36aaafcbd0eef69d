package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

const (
	// Copiers is how many keys are copied at once, each on a connection of its own.
	Copiers = 64
	page    = 1000
)

// copyTo makes to a closed copy of n, which must be closed. It uses plain commands,
// since an older engine cannot read a newer one's DUMP or snapshot.
func (n Namespace) copyTo(ctx context.Context, to Namespace) error {
	meta := n.key("meta")
	err := to.markPartial(ctx)
	if err == nil {
		err = to.eachKey(ctx, meta, func(ctx context.Context, key string) error { return to.Client.Unlink(ctx, key).Err() })
	}
	if err == nil {
		err = n.eachKey(ctx, meta, func(ctx context.Context, key string) error { return copyKey(ctx, n.Client, to.Client, key) })
	}
	var fields map[string]string
	if err == nil {
		fields, err = n.Client.HGetAll(ctx, meta).Result()
	}
	if err == nil {
		err = to.replaceHash(ctx, meta, fields)
	}
	if err != nil {
		return fmt.Errorf("copy the data: %w", err)
	}
	return nil
}

// markPartial drops format_before, without which nothing can open the namespace.
func (n Namespace) markPartial(ctx context.Context) error {
	return n.replaceHash(ctx, n.key("meta"), map[string]string{"format": string(partial)})
}

// replaceHash is a script so that it works on a full server too.
func (n Namespace) replaceHash(ctx context.Context, key string, fields map[string]string) error {
	const script = "#!lua flags=allow-oom\nredis.call('DEL', KEYS[1]) return redis.call('HSET', KEYS[1], unpack(ARGV))"
	return n.Client.Eval(ctx, script, []string{key}, fields).Err()
}

func (n Namespace) eachKey(ctx context.Context, except string, do func(ctx context.Context, key string) error) (err error) {
	var primary redis.Cmdable = n.Client
	if cluster, ok := n.Client.(*redis.ClusterClient); ok {
		if primary, err = cluster.MasterForKey(ctx, except); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Copiers)
	// SCAN can give a key twice.
	seen := map[string]bool{except: true}
	err = eachPage(func(cursor uint64) *redis.ScanCmd { return primary.Scan(ctx, cursor, n.key("*"), page) }, func(keys []string) error {
		for _, key := range keys {
			if !seen[key] {
				seen[key] = true
				group.Go(func() error { return do(ctx, key) })
			}
		}
		return ctx.Err()
	})
	return cmp.Or(group.Wait(), err)
}

func copyKey(ctx context.Context, from, to redis.UniversalClient, key string) error {
	pipe := from.Pipeline()
	kind, expiry := pipe.Type(ctx, key), pipe.PExpireTime(ctx, key)
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	within := func(scan func(context.Context, string, uint64, string, int64) *redis.ScanCmd) scanner {
		return func(cursor uint64) *redis.ScanCmd { return scan(ctx, key, cursor, "", page) }
	}
	var err error
	switch kind.Val() {
	case "none": // It has just expired.
	case "string":
		var value string
		if value, err = from.Get(ctx, key).Result(); err == nil {
			err = to.Set(ctx, key, value, 0).Err()
		}
	case "hash":
		err = eachPage(within(from.HScan), func(pairs []string) error { return to.HSet(ctx, key, pairs).Err() })
	case "set":
		err = eachPage(within(from.SScan), func(members []string) error { return to.SAdd(ctx, key, members).Err() })
	case "zset":
		err = eachPage(within(from.ZScan), func(pairs []string) error {
			args := []any{"ZADD", key}
			for i := 0; i < len(pairs); i += 2 {
				args = append(args, pairs[i+1], pairs[i])
			}
			return to.Do(ctx, args...).Err()
		})
	case "list":
		err = copyList(ctx, from, to, key)
	case "stream":
		err = copyStream(ctx, from, to, key)
	default:
		err = fmt.Errorf("cannot copy a %s", kind.Val())
	}
	if err == nil && expiry.Val() > 0 {
		err = to.Do(ctx, "PEXPIREAT", key, expiry.Val().Milliseconds()).Err()
	}
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

type scanner func(cursor uint64) *redis.ScanCmd

func eachPage(scan scanner, write func([]string) error) error {
	for cursor := uint64(0); ; {
		items, next, err := scan(cursor).Result()
		if err == nil && len(items) > 0 {
			err = write(items)
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}

// copyList writes it whole, so that a command which the client sends again adds nothing twice.
func copyList(ctx context.Context, from, to redis.UniversalClient, key string) error {
	items, err := from.LRange(ctx, key, 0, -1).Result()
	if err != nil || len(items) == 0 {
		return err
	}
	pipe := to.TxPipeline()
	pipe.Del(ctx, key)
	push := pipe.RPush(ctx, key, items)
	_, err = pipe.Exec(ctx)
	return cmp.Or(push.Err(), err) // EXEC's own error does not say why a command was refused.
}

// copyStream reads the raw reply, which keeps each entry's fields in order.
func copyStream(ctx context.Context, from, to redis.UniversalClient, key string) error {
	for start := "-"; ; {
		entries, err := from.Do(ctx, "XRANGE", key, start, "+", "COUNT", page).Slice()
		if err != nil || len(entries) == 0 {
			return err
		}
		pipe := to.Pipeline()
		for _, entry := range entries {
			id, fields := entry.([]any)[0].(string), entry.([]any)[1].([]any)
			pipe.Do(ctx, append([]any{"XADD", key, id}, fields...)...)
			start = "(" + id
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
}
