package queue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// A bundle is finished jobs that have left Redis, as lua/lib/archive.lua describes.
// Its blob is a pack with each job's texts.
const (
	bundleBlob      = "jobs"
	textsPerJob     = 7
	parallelBundles = 8
)

func (j stored) texts() []string {
	return []string{j.id, j.state, j.request, j.result, j.progress, j.replay, j.steps}
}

func (s *Store) readBundle(ctx context.Context, folder string) (jobs []stored, err error) {
	texts, err := s.readPack(ctx, folder+bundleBlob)
	for t := range slices.Chunk(texts[:len(texts)/textsPerJob*textsPerJob], textsPerJob) {
		jobs = append(jobs, stored{t[0], t[1], t[2], t[3], t[4], t[5], t[6]})
	}
	return jobs, err
}

// bundleReader reads the bundles that a script has named, and remembers which were gone.
type bundleReader struct {
	mu   sync.Mutex
	gone map[string]bool
}

// readingBundles repeats read for as long as it finds a new bundle gone: that
// has been restored since Redis named it. One that Redis names again is lost.
func readingBundles[T any](read func(*bundleReader) (T, error)) (T, error) {
	for reader := (&bundleReader{}); ; {
		before := len(reader.gone)
		if value, err := read(reader); len(reader.gone) == before {
			return value, err
		}
	}
}

// each calls visit, one call at a time, for the jobs in some folders. It passes over an empty name.
func (r *bundleReader) each(ctx context.Context, s *Store, folders []string, visit func(stored)) error {
	var reads errgroup.Group
	reads.SetLimit(parallelBundles)
	slices.Sort(folders)
	for _, folder := range slices.DeleteFunc(slices.Compact(folders), func(folder string) bool { return folder == "" || r.gone[folder] }) {
		reads.Go(func() error {
			jobs, err := s.readBundle(ctx, folder)
			r.mu.Lock()
			defer r.mu.Unlock()
			if err == nil && len(jobs) == 0 {
				r.noteGone(folder)
			}
			for _, j := range jobs {
				visit(j)
			}
			return err
		})
	}
	return reads.Wait()
}

func (r *bundleReader) noteGone(folder string) {
	if r.gone == nil {
		r.gone = map[string]bool{}
	}
	r.gone[folder] = true
}

func (r *bundleReader) find(ctx context.Context, s *Store, folder, id string) (match stored, found bool, err error) {
	err = r.each(ctx, s, []string{folder}, func(j stored) {
		if j.id == id {
			match, found = j, true
		}
	})
	return match, found, err
}

// inBundle is a script's answer that it must change a job which is in the bundle with this id.
type inBundle string

func (b inBundle) Error() string { return "the job is in bundle " + string(b) }

// restoring repeats a change for as long as it needs a bundle restored.
func restoring[T any](ctx context.Context, s *Store, change func() (T, error)) (T, error) {
	for {
		value, err := change()
		bundle, archived := errors.AsType[inBundle](err)
		if !archived {
			return value, err
		}
		if err := s.restore(ctx, string(bundle)); err != nil {
			return value, err
		}
	}
}

type storedBundle struct {
	Folder   string
	Count    int
	ForRetry bool `json:"for_retry"`
}

// RestoreDue brings back the bundles whose jobs are to expire or that a chore waits for, until none is due or ctx ends.
func (s *Store) RestoreDue(ctx context.Context) error {
	return s.workOff(ctx, "bundles_due", 1, func(ctx context.Context, id string) error {
		bundle, err := s.bundle(ctx, id)
		if err != nil || bundle.ForRetry && s.used(ctx) > tight {
			return err
		}
		return s.restore(ctx, id)
	})
}

// bundle gives the zero value for one that is gone.
func (s *Store) bundle(ctx context.Context, id string) (bundle storedBundle, err error) {
	text, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.Get(ctx, s.key("bundle:"+id)).Result()
	})
	readLine(text, &bundle)
	return bundle, unlessNotFound(err)
}

func (s *Store) restore(ctx context.Context, id string) error {
	bundle, err := s.bundle(ctx, id)
	var jobs []stored
	if err == nil && bundle.Folder != "" {
		jobs, err = s.readBundle(ctx, bundle.Folder)
	}
	if err != nil {
		return err
	}
	args := []any{id}
	for _, j := range jobs {
		args = withAll(args, j.texts())
	}
	s.memory.expect(args)
	answer, err := s.run(ctx, restoreScript, args...)
	if answer.flag(0) && len(jobs) == 0 {
		slog.ErrorContext(ctx, "the blob store has lost a bundle of finished jobs, which are now forgotten", "folder", bundle.Folder, "jobs", bundle.Count)
	}
	return err
}
