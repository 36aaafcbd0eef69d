package queue

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// TenantsByBacklog ranks the tenants by their unfinished jobs, and gives count of them from offset on.
func (s *Store) TenantsByBacklog(ctx context.Context, offset, count int) ([]string, error) {
	return s.rankedTenants(ctx, s.key("tenants"), offset, count)
}

func (s *Store) rankedTenants(ctx context.Context, ranking string, offset, count int) ([]string, error) {
	tenants, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return s.redis.Client.ZRevRange(ctx, ranking, int64(offset), int64(offset+count-1)).Result()
	})
	for i := range tenants {
		tenants[i] = store.Unescape(tenants[i])
	}
	return tenants, err
}

// EraseTenant removes all that the queue has of a tenant, and its blobs, but for its plan and the totals that count against that.
// Whatever can make new jobs goes first. If it ends in an error, calling it again goes on.
func (s *Store) EraseTenant(ctx context.Context, tenant string) error {
	if tenant == store.AnyTenant {
		return store.ErrNotFound
	}
	if tenant == CarriersTenant {
		return &Refusal{Reason: Carrying}
	}
	for _, erase := range []func(context.Context, string) error{
		s.eraseSchedules, s.eraseBatches, s.eraseJobs, s.eraseFiles, s.eraseUsage,
	} {
		if err := erase(ctx, tenant); err != nil {
			return err
		}
	}
	folder := blob.TenantFolder(tenant)
	if err := s.options.Blobs.DeleteFolder(ctx, folder); err != nil {
		return store.BlobFailure(err)
	}
	return s.forgetTrash(ctx, folder)
}

func unlessNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// eraseEach calls erase for every member of a set, and removes the set.
func (s *Store) eraseEach(ctx context.Context, set string, erase func(member string) error) error {
	for {
		member, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) { return s.redis.Client.SRandMember(ctx, set).Result() })
		if err != nil {
			return unlessNotFound(err)
		}
		if err := unlessNotFound(erase(member)); err != nil {
			return err
		}
		if _, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) { return s.redis.Client.SRem(ctx, set, member).Result() }); err != nil {
			return err
		}
	}
}

func (s *Store) eraseSchedules(ctx context.Context, tenant string) error {
	return s.eraseEach(ctx, s.ownedKey("schedules", tenant), func(key string) error { return s.DeleteSchedule(ctx, key) })
}

func (s *Store) eraseFiles(ctx context.Context, tenant string) error {
	return s.eraseEach(ctx, s.ownedKey("files", tenant), func(id string) error { return s.DeleteFile(ctx, tenant, id) })
}

// eraseBatches goes before the jobs, so that no batch ends and calls back.
func (s *Store) eraseBatches(ctx context.Context, tenant string) error {
	for cursor := Cursor(math.MaxInt64); cursor != 0; {
		ids, next, err := s.batchIDs(ctx, tenant, cursor, MaxPerCall)
		if err != nil {
			return err
		}
		if _, err := s.run(ctx, batchScript, withAll([]any{"drop", store.Escape(tenant)}, ids)...); err != nil {
			return err
		}
		cursor = next
	}
	return nil
}

// eraseJobs goes newest first, so that no dependant sees its parent end and calls back.
func (s *Store) eraseJobs(ctx context.Context, tenant string) error {
	indexes, err := s.indexesOf(ctx, Filter{Tenant: tenant})
	for err == nil {
		var found page
		if found, err = s.page(ctx, span{newest: true, below: math.MaxInt64, size: MaxPerCall}, indexes); err != nil {
			break
		}
		var ids []string
		for _, e := range found.entries {
			ids = append(ids, e.id)
		}
		switch {
		case len(ids) > 0:
			if _, err = s.act(ctx, "delete", tenant, ids); err == nil {
				err = s.unindex(ctx, indexes, ids)
			}
		case len(found.bundles) > 0:
			err = s.restore(ctx, found.bundles[0]) // Its blob is lost, so this forgets it.
		default:
			return nil
		}
	}
	return err
}

// unindex removes the entries of jobs whose records were lost, which no script can find.
func (s *Store) unindex(ctx context.Context, indexes []any, ids []string) error {
	return s.pipeline(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		for index := range slices.Chunk(indexes, 3) {
			pipe.ZRem(ctx, s.key(index[0].(string)), withAll(nil, ids)...)
		}
	})
}

func (s *Store) eraseUsage(ctx context.Context, tenant string) error {
	_, err := s.actOnAccount(ctx, tenant, "forget")
	return err
}

// EraseAccount removes what EraseTenant leaves.
func (s *Store) EraseAccount(ctx context.Context, tenant string) error {
	_, err := s.actOnAccount(ctx, tenant, "erase")
	return err
}

// forgetTrash drops the due entries under a folder that is already deleted. Those
// not yet due stay: an upload link or a running attempt may still write there.
func (s *Store) forgetTrash(ctx context.Context, folder string) error {
	now, err := s.Now(ctx)
	for cursor, first := uint64(0), true; err == nil && (first || cursor != 0); first = false {
		_, err = store.Command(ctx, s.redis, func(ctx context.Context) (pairs []string, err error) {
			pairs, cursor, err = s.redis.Client.ZScan(ctx, s.key("trash"), cursor, folder+"*", 1000).Result()
			var gone []any
			for pair := range slices.Chunk(pairs, 2) {
				if integer(pair[1]) <= now.UnixMilli() {
					gone = append(gone, pair[0])
				}
			}
			if len(gone) > 0 {
				err = s.redis.Client.ZRem(ctx, s.key("trash"), gone...).Err()
			}
			return nil, err
		})
	}
	return err
}

func (s *Store) pipeline(ctx context.Context, fill func(ctx context.Context, pipe redis.Pipeliner)) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.Cmder, error) {
		pipe := s.redis.Client.Pipeline()
		fill(ctx, pipe)
		return pipe.Exec(ctx)
	})
	return err
}
