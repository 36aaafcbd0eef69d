package queue

import (
	"context"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

const (
	// reservationLasts is well past the life of whichever invocation writes the blob.
	reservationLasts = time.Hour
	trashPerCall     = 20
)

// ReserveFolder has a blob folder deleted unless a job adopts it soon. Call it before writing there.
func (s *Store) ReserveFolder(ctx context.Context, folder string) error {
	_, err := s.run(ctx, trashScript, "reserve", folder, reservationLasts.Milliseconds())
	return err
}

// ReserveFolderUnlessFull is ReserveFolder for new work. Its two calls share one time limit.
func (s *Store) ReserveFolderUnlessFull(ctx context.Context, folder string) error {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if s.Full(ctx) {
		return store.ErrFull
	}
	return s.ReserveFolder(ctx, folder)
}

// FolderDeleter removes every blob under a folder.
type FolderDeleter interface {
	DeleteFolder(ctx context.Context, folder string) error
}

// DiscardFolder deletes a reserved folder now, unless a job has adopted it. Call
// it only after a clear answer: a submit that timed out may yet adopt it.
func (s *Store) DiscardFolder(ctx context.Context, blobs FolderDeleter, folder string) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (float64, error) {
		return s.redis.Client.ZScore(ctx, s.key("trash"), folder).Result()
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.destroy(ctx, blobs, folder)
}

// EmptyTrash deletes the folders that are due, until none is left or ctx ends.
func (s *Store) EmptyTrash(ctx context.Context, blobs FolderDeleter) error {
	for {
		// A folder that is taken and not deleted comes up again after a lease.
		folders, err := s.run(ctx, trashScript, "take", trashPerCall, s.options.Lease.Milliseconds())
		if len(folders) == 0 {
			return err
		}
		results := make(chan error)
		for _, folder := range folders.texts() {
			go func() { results <- s.destroy(ctx, blobs, folder) }()
		}
		for range folders {
			err = errors.Join(err, <-results)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Store) destroy(ctx context.Context, blobs FolderDeleter, folder string) error {
	if err := blobs.DeleteFolder(ctx, folder); err != nil {
		return err
	}
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) {
		return s.redis.Client.ZRem(ctx, s.key("trash"), folder).Result()
	})
	return err
}
