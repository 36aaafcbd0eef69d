package access

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// The refusals of a slot.
var (
	ErrNoSlot       = errors.New("all slots are taken")
	ErrNoTenantSlot = errors.New("the tenant's share of the slots is taken")
)

// Pool is the slots for one sort of request that stays open.
type Pool struct {
	Name string
	// Size is the number of slots, of which one tenant may have Share.
	Size, Share int
}

// Slot is one request's. With store.AnyTenant it counts against no share.
type Slot struct {
	Pool
	ID, Tenant string
}

func (s *Store) setsOf(slot Slot) []string {
	sets := []string{s.redis.Prefix + slot.Name}
	if slot.Tenant != store.AnyTenant {
		sets = append(sets, sets[0]+":"+store.Escape(slot.Tenant))
	}
	return sets
}

// Hold takes a slot, or keeps it. It must be called again within the lease.
func (s *Store) Hold(ctx context.Context, slot Slot, lease time.Duration) error {
	full, err := store.Command(ctx, s.redis, func(ctx context.Context) (int, error) {
		return slotScript.Run(ctx, s.redis.Client, s.setsOf(slot), slot.ID, lease.Milliseconds(), slot.Size, slot.Share).Int()
	})
	return []error{err, ErrNoSlot, ErrNoTenantSlot}[full]
}

// Release frees a slot.
func (s *Store) Release(ctx context.Context, slot Slot) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.Cmder, error) {
		return s.redis.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, set := range s.setsOf(slot) {
				pipe.ZRem(ctx, set, slot.ID)
			}
			return nil
		})
	})
	return err
}
