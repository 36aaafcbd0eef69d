package queue

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Get reads one job.
func (s *Store) Get(ctx context.Context, tenant, id string) (Record, error) {
	records, err := s.GetMany(ctx, tenant, []string{id})
	if err != nil {
		return Record{}, err
	}
	if records[0] == nil {
		return Record{}, store.ErrNotFound
	}
	return *records[0], nil
}

// GetMany reads jobs, and gives nil for each that is not found.
func (s *Store) GetMany(ctx context.Context, tenant string, ids []string) ([]*Record, error) {
	records := make([]*Record, 0, len(ids))
	for chunk := range slices.Chunk(ids, MaxPerCall) {
		some, err := readingBundles(func(bundles *bundleReader) ([]*Record, error) { return s.get(ctx, bundles, tenant, chunk) })
		if err != nil {
			return nil, err
		}
		records = append(records, some...)
	}
	return records, nil
}

func (s *Store) get(ctx context.Context, bundles *bundleReader, tenant string, ids []string) ([]*Record, error) {
	answers, err := s.run(ctx, getScript, withAll([]any{store.Escape(tenant)}, ids)...)
	if err != nil {
		return nil, err
	}
	records, archived := make([]*Record, len(ids)), map[string]*Record{}
	var folders []string
	for i, id := range ids {
		if view := answers.list(i); len(view) > 0 {
			records[i] = new(parseView(view))
		} else if folder := answers.text(i); folder != "" {
			folders, archived[id] = append(folders, folder), nil
		}
	}
	err = bundles.each(ctx, s, folders, func(j stored) {
		if _, wanted := archived[j.id]; wanted {
			archived[j.id] = new(j.show())
		}
	})
	for i, id := range ids {
		records[i] = cmp.Or(records[i], archived[id])
	}
	return records, err
}

// Lookup reads the job that has a Dedupe.Key.
func (s *Store) Lookup(ctx context.Context, tenant, dedupeKey string) (Record, error) {
	digest := Digest(dedupeKey)
	return readingBundles(func(bundles *bundleReader) (Record, error) {
		answer, err := s.run(ctx, lookupScript, digest)
		if err != nil {
			return Record{}, err
		}
		if id := answer.text(0); id != "" {
			return s.Get(ctx, tenant, id)
		}
		// A key that was taken over is in the earlier job's state too.
		var latest Record
		err = bundles.each(ctx, s, []string{answer.text(1)}, func(j stored) {
			if r := j.show(); r.dedupe == digest && r.seq > latest.seq && (tenant == store.AnyTenant || r.Tenant == tenant) {
				latest = r
			}
		})
		if err == nil && latest.ID == "" {
			err = store.ErrNotFound
		}
		return latest, err
	})
}

// Cancel ends a queued or running job. Cancelling it again changes nothing.
func (s *Store) Cancel(ctx context.Context, tenant, id string) (Record, error) {
	return s.actOnOne(ctx, "cancel", tenant, id)
}

// Retry queues a failed or cancelled job again, with max_attempts and its deadline afresh.
func (s *Store) Retry(ctx context.Context, tenant, id string) (Record, error) {
	return s.actOnOne(ctx, "retry", tenant, id)
}

// RetryAs is Retry with the input of j, and all that follows from it. j has the job's ID and tenant.
func (s *Store) RetryAs(ctx context.Context, j NewJob) (Record, error) {
	args := append([]any{store.Escape(j.Tenant), NewID()}, j.arguments(false)...)
	return restoring(ctx, s, func() (Record, error) {
		answer, err := s.run(ctx, correctScript, args...)
		return parseView(answer.list(2)), cmp.Or(err, statusError(answer, 0))
	})
}

// Revived yields the jobs that a retry of this one may bring back, since they ended with it.
func (s *Store) Revived(ctx context.Context, retried Record) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		seen := map[string]bool{}
		for parents := []string{retried.ID}; len(parents) > 0; parents = parents[1:] {
			ids, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
				return s.redis.Client.ZRange(ctx, s.key("pins:"+parents[0]), 0, -1).Result()
			})
			if err != nil {
				yield(Record{}, err)
				return
			}
			for some := range slices.Chunk(ids, MaxPerCall) {
				dependants, err := s.GetMany(ctx, retried.Tenant, some)
				if err != nil {
					yield(Record{}, err)
					return
				}
				for _, dependant := range dependants {
					if dependant == nil || !dependant.blocked || seen[dependant.ID] {
						continue
					}
					if seen[dependant.ID] = true; !yield(*dependant, nil) {
						return
					}
					parents = append(parents, dependant.ID)
				}
			}
		}
	}
}

// Delete cancels a job and erases it with its callbacks. Its blobs go to the trash.
func (s *Store) Delete(ctx context.Context, tenant, id string) error {
	_, err := s.actOnOne(ctx, "delete", tenant, id)
	return err
}

// ReplaceInput gives a stored job the Input and Spec of j, unless it has this version of them or a later one.
func (s *Store) ReplaceInput(ctx context.Context, j NewJob, version int) error {
	_, err := restoring(ctx, s, func() (reply, error) {
		answer, err := s.run(ctx, replaceInputScript, j.ID, version, j.request(), j.BlobBytes, j.Folder, j.Reserved)
		return answer, cmp.Or(err, statusError(answer, 0))
	})
	return err
}

// RetryMany retries up to MaxPerCall jobs and gives how many. It passes over those that cannot be.
func (s *Store) RetryMany(ctx context.Context, tenant string, ids []string) (retried int, err error) {
	if len(ids) == 0 {
		return 0, nil
	}
	answers, err := s.act(ctx, "retry", tenant, ids)
	for i := range answers {
		if answers.list(i).text(0) == "ok" {
			retried++
		}
	}
	return retried, err
}

// act gives each job's {status, detail, view}, and with an error those that it has.
func (s *Store) act(ctx context.Context, action, tenant string, ids []string) (reply, error) {
	answers, call := make(reply, len(ids)), NewID()
	return restoring(ctx, s, func() (reply, error) {
		var positions []int
		args := []any{action, store.Escape(tenant), call}
		for i, id := range ids {
			if answers[i] == nil {
				positions, args = append(positions, i), append(args, id)
			}
		}
		some, err := s.run(ctx, actScript, args...)
		for i := range some {
			if bundle, archived := errors.AsType[inBundle](statusError(some.list(i), i)); !archived {
				answers[positions[i]] = some[i]
			} else if err = bundle; action == "retry" && s.leavesNoRoom(ctx, len(ids)) {
				err = store.ErrFull
			}
		}
		return answers, err
	})
}

// leavesNoRoom reports whether jobs that are to run again must stay in the archive. A redrive must not fill Redis.
func (s *Store) leavesNoRoom(ctx context.Context, jobs int) bool {
	return s.Full(ctx) || jobs > 1 && s.used(ctx) > tight
}

func (s *Store) actOnOne(ctx context.Context, action, tenant, id string) (Record, error) {
	answers, err := s.act(ctx, action, tenant, []string{id})
	if err != nil {
		return Record{}, err
	}
	return parseView(answers.list(0).list(2)), statusError(answers.list(0), 0)
}
