package main

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const (
	trashKey = "{sluice}:trash"
	// reservations are the entries of the trash that are due later than this.
	reservations = 10 * time.Minute
)

// lastingKey matches the keys that belong to no job.
var lastingKey = regexp.MustCompile(`^\{sluice\}:(meta|blob_store|keys|kinds|prices|queues|reported|roll|roll_due|secrets|(queue|stats|samples|usage|plan):.+)$`)

// awaitExpiry notes what is left once every job's keep has passed.
func (r *run) awaitExpiry(ctx context.Context) {
	admin := r.redis.primary.admin
	// A callback may still be on its way, and is then kept as long again.
	await(ctx, 2*keep+patience, func() bool {
		sleep(ctx, time.Second/2)
		keys, err := admin.Keys(ctx, "*").Result()
		r.keysLeft = slices.DeleteFunc(keys, lastingKey.MatchString)
		if slices.Equal(r.keysLeft, []string{trashKey}) {
			err = hurryTrash(ctx, admin)
		}
		if err != nil && ctx.Err() == nil {
			r.giveUp(err)
		}
		return len(r.keysLeft) == 0
	})
	r.blobsLeft = kit.Blobs(r.stack.Blobs)
}

// hurryTrash spares the run an hour's wait for the folders that killed workers had reserved.
func hurryTrash(ctx context.Context, admin *redis.Client) error {
	folders, err := admin.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: trashKey, ByScore: true, Start: time.Now().Add(reservations).UnixMilli(), Stop: "+inf",
	}).Result()
	for i := 0; i < len(folders) && err == nil; i++ {
		err = admin.ZAddXX(ctx, trashKey, redis.Z{Member: folders[i]}).Err()
	}
	return err
}
