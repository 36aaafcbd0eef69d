package schedules

import (
	"context"
	"errors"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// FirstAdmin is the KeyID of the first admin key, which is not stored and cannot be revoked.
const FirstAdmin = "admin"

const keyRevoked, keyExpired = "key_revoked", "key_expired"

// owned is a schedule as it was read, with its definition.
type owned struct {
	queue.Schedule
	stored Stored
}

// Stop ends the ticks of a key's schedules until they are put again.
func Stop(ctx context.Context, jobs *queue.Store, key access.Key) error {
	found, err := ownedBy(ctx, jobs, key)
	for i := 0; i < len(found) && err == nil; i++ {
		err = unlessDeleted(jobs.StopSchedule(ctx, found[i].Schedule, keyRevoked))
	}
	return err
}

// HandOver gives a key's schedules to another key of its scope, or none of them
// if that one may not run them all. No tick is lost or repeated.
func HandOver(ctx context.Context, service *submit.Service, key, successor access.Key) error {
	found, err := ownedBy(ctx, service.Queue, key)
	if err != nil {
		return err
	}
	for i := range found {
		stored := &found[i].stored
		stored.Caller, stored.KeyID = stored.Caller.With(successor), successor.ID
		_, err := stored.prepare(ctx, service)
		if _, forbidden := errors.AsType[*submit.Forbidden](err); forbidden {
			return job.Invalid("successor", "may not run the schedule %q: %v", stored.Name, err)
		}
	}
	for i := 0; i < len(found) && err == nil; i++ {
		text, _ := strictjson.Encode(found[i].stored) // It was decoded from JSON.
		err = unlessDeleted(service.Queue.RedefineSchedule(ctx, found[i].Schedule, text))
	}
	return err
}

// stopIfRevoked catches a key that has expired, and what Stop missed: it may have been cut short, or have raced a Put.
func stopIfRevoked(ctx context.Context, jobs *queue.Store, keys *access.Store, due queue.Schedule, stored Stored) (stopped bool, err error) {
	if stored.KeyID == "" || stored.KeyID == FirstAdmin {
		return false, nil
	}
	switch key, err := keys.Key(ctx, stored.KeyID); {
	case errors.Is(err, store.ErrNotFound):
		return true, unlessDeleted(jobs.StopSchedule(ctx, due, keyRevoked))
	case key.Expired():
		return true, unlessDeleted(jobs.StopSchedule(ctx, due, keyExpired))
	default:
		return false, err
	}
}

func ownedBy(ctx context.Context, jobs *queue.Store, key access.Key) (found []owned, err error) {
	for offset, more := 0, true; more && err == nil; offset += queue.MaxPerCall {
		var page []queue.Schedule
		page, more, err = jobs.Schedules(ctx, key.Tenant, offset, queue.MaxPerCall)
		for _, schedule := range page {
			if stored, err := Read(schedule); err == nil && !schedule.NextAt.IsZero() && stored.mayBeOf(key) {
				found = append(found, owned{schedule, stored})
			}
		}
	}
	return found, err
}

// mayBeOf takes a schedule that names no key for that of any untraced key with its rights.
func (s Stored) mayBeOf(key access.Key) bool {
	if s.KeyID != "" || key.Traced {
		return s.KeyID == key.ID
	}
	return key.Role != "viewer" && s.Caller.Tenant == key.Tenant && slices.Equal(s.Caller.Kinds, key.Kinds)
}

func unlessDeleted(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
