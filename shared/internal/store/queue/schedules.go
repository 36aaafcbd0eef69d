package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// MaxSchedules is the most schedules that one tenant may have.
const MaxSchedules = 1000

// never is the next time of a stopped schedule.
const never = 1 << 52

// TooManySchedules refuses a tenant's schedule past MaxSchedules. Its Detail says so.
const TooManySchedules RefusalReason = "too_many_schedules"

// Schedule makes a job at each of its times.
type Schedule struct {
	// Key is any text that includes its own scope.
	Key string
	// Name orders it in lists, and has no space. Only PutSchedule reads it.
	Name   string
	Tenant string
	// Definition is kept as it is given.
	Definition json.RawMessage
	// NextAt is zero for one that is stopped.
	NextAt time.Time
	// LastAt is when it last fired. That made the job LastID,
	// which may be a batch's loader, or failed with LastError.
	LastAt            time.Time
	LastID, LastError string
	// RecentIDs are the LastID of the latest ticks that made a job, newest first.
	RecentIDs []string
}

// PutSchedule creates or replaces a schedule, which keeps files from expiring.
// Putting an unchanged definition leaves its next time as it is.
func (s *Store) PutSchedule(ctx context.Context, schedule Schedule, files []string) error {
	// One limit for both calls, so that a silent Redis is not waited for twice.
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if s.Full(ctx) {
		return store.ErrFull
	}
	fileList := writeLine(append([]string{}, files...))
	return s.onSchedule(ctx, "put", schedule.Key, store.Escape(schedule.Tenant), string(schedule.Definition), fileList, schedule.NextAt.UnixMilli(), MaxSchedules, strings.ToLower(schedule.Name))
}

// DeleteSchedule removes a schedule. The jobs that it made stay.
func (s *Store) DeleteSchedule(ctx context.Context, key string) error {
	return s.onSchedule(ctx, "delete", key)
}

// SkipTick moves a due schedule on to next, and notes why it made no job.
func (s *Store) SkipTick(ctx context.Context, due Schedule, next time.Time, why string) error {
	return s.onSchedule(ctx, "skip", due.Key, due.NextAt.UnixMilli(), next.UnixMilli(), why)
}

// StopSchedule ends a schedule's ticks until it is put again, and notes why. It does
// nothing if the schedule has been put since it was read.
func (s *Store) StopSchedule(ctx context.Context, read Schedule, why string) error {
	return s.onSchedule(ctx, "stop", read.Key, string(read.Definition), never, why)
}

// RedefineSchedule changes a definition in ways that leave its ticks and files as
// they are. It does nothing if the schedule has been put since it was read.
func (s *Store) RedefineSchedule(ctx context.Context, read Schedule, definition json.RawMessage) error {
	return s.onSchedule(ctx, "redefine", read.Key, string(read.Definition), string(definition))
}

func (s *Store) onSchedule(ctx context.Context, args ...any) error {
	answer, err := s.run(ctx, scheduleScript, args...)
	if err != nil {
		return err
	}
	return statusError(answer, 0)
}

// Schedule reads one schedule.
func (s *Store) Schedule(ctx context.Context, key string) (Schedule, error) {
	schedules, err := s.readSchedules(ctx, func(context.Context) ([]string, error) { return []string{key}, nil })
	if err != nil {
		return Schedule{}, err
	}
	if len(schedules) == 0 {
		return Schedule{}, store.ErrNotFound
	}
	return schedules[0], nil
}

// Schedules gives up to limit schedules from offset on, in the order of their names, and says if more follow.
func (s *Store) Schedules(ctx context.Context, tenant string, offset, limit int) (schedules []Schedule, more bool, err error) {
	return s.SchedulesNamed(ctx, tenant, "", offset, limit)
}

// SchedulesNamed is Schedules for those whose name has a part, in any case.
func (s *Store) SchedulesNamed(ctx context.Context, tenant, part string, offset, limit int) (schedules []Schedule, more bool, err error) {
	schedules, err = s.readSchedules(ctx, func(ctx context.Context) (keys []string, err error) {
		toSkip, from := offset, 0
		if tenant == store.AnyTenant && part == "" {
			toSkip, from = 0, offset
		}
		for goesOn := true; goesOn && len(keys) <= limit; from += MaxSchedules {
			listed, err := s.listedSchedules(ctx, tenant, from)
			if err != nil {
				return nil, err
			}
			for _, entry := range listed {
				keyAt := strings.IndexByte(entry, ' ') + 1
				if !strings.Contains(entry[:keyAt], strings.ToLower(part)) {
					continue
				}
				if toSkip--; toSkip < 0 {
					keys = append(keys, entry[keyAt:])
				}
			}
			goesOn = tenant == store.AnyTenant && len(listed) == MaxSchedules
		}
		more = len(keys) > limit
		return keys[:min(limit, len(keys))], nil
	})
	return schedules, more, err
}

// listedSchedules gives all of a tenant's, or else MaxSchedules from a position on. Each is a name, a space and a key.
func (s *Store) listedSchedules(ctx context.Context, tenant string, from int) ([]string, error) {
	if tenant == store.AnyTenant {
		return s.redis.Client.ZRange(ctx, s.key("schedule_keys"), int64(from), int64(from+MaxSchedules-1)).Result()
	}
	keys, err := s.redis.Client.SMembers(ctx, s.ownedKey("schedules", tenant)).Result()
	if err != nil {
		return nil, err
	}
	answers, err := s.redis.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range keys {
			pipe.HMGet(ctx, s.key("schedule:"+key), "listed_as")
		}
		return nil
	})
	for i, answer := range answers {
		keys[i] = cmp.Or(reply(answer.(*redis.SliceCmd).Val()).text(0), keys[i])
	}
	slices.Sort(keys)
	return keys, err
}

// DueSchedules gives up to MaxPerCall schedules whose next time is not after now.
func (s *Store) DueSchedules(ctx context.Context, now time.Time) ([]Schedule, error) {
	schedules, err := s.readSchedules(ctx, func(ctx context.Context) ([]string, error) {
		due := &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(now.UnixMilli(), 10), Count: MaxPerCall}
		return s.redis.Client.ZRangeByScore(ctx, s.key("schedules"), due).Result()
	})
	// Another dispatcher may have fired one between the two reads.
	return slices.DeleteFunc(schedules, func(schedule Schedule) bool { return schedule.NextAt.IsZero() || schedule.NextAt.After(now) }), err
}

func (s *Store) readSchedules(ctx context.Context, find func(context.Context) ([]string, error)) ([]Schedule, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) ([]Schedule, error) {
		keys, err := find(ctx)
		if err != nil {
			return nil, err
		}
		pipe := s.redis.Client.Pipeline()
		records, times := make([]*redis.MapStringStringCmd, len(keys)), make([]*redis.FloatCmd, len(keys))
		for i, key := range keys {
			times[i], records[i] = pipe.ZScore(ctx, s.key("schedules"), key), pipe.HGetAll(ctx, s.key("schedule:"+key))
		}
		if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		var schedules []Schedule
		for i, key := range keys {
			if field := records[i].Val(); times[i].Err() == nil {
				schedules = append(schedules, Schedule{
					Key: key, Tenant: store.Unescape(field["tenant"]), Definition: rawJSON(field["definition"]), NextAt: timeAt(int64(times[i].Val()) % never),
					LastAt: timeAt(integer(field["last_at"])), LastID: field["last_id"], LastError: field["last_error"],
					RecentIDs: strings.Fields(cmp.Or(field["recent_ids"], field["last_id"])),
				})
			}
		}
		return schedules, nil
	})
}
