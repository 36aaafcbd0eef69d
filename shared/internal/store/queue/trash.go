package queue

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

const (
	// reservationLasts is well past the time from writing a blob to adopting it.
	reservationLasts = time.Hour
	parallelDeletes  = 20
)

// ReserveFolder has a blob folder deleted unless a job adopts it soon. Call it before writing there.
func (s *Store) ReserveFolder(ctx context.Context, folder string) error {
	_, err := s.run(ctx, reserveScript, folder, reservationLasts.Milliseconds())
	return err
}

// ReserveForAttempt is ReserveFolder for a running job, which may go on for as long as its timeout.
func (s *Store) ReserveForAttempt(ctx context.Context, running *Record, folder string) error {
	_, err := s.run(ctx, reserveScript, folder, attemptReservation(running).Milliseconds())
	return err
}

func attemptReservation(running *Record) time.Duration {
	return time.Duration(running.Timeout) + reservationLasts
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

// DiscardFolder deletes a reserved folder now, unless a job has adopted it. Call
// it only after a clear answer: a submit that timed out may yet adopt it.
func (s *Store) DiscardFolder(ctx context.Context, folder string) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (float64, error) {
		return s.redis.Client.ZScore(ctx, s.key("trash"), folder).Result()
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.destroy(ctx, folder)
}

// putAndAdopt stores a blob in a new folder within parent, and has a script adopt that.
// The folder is deleted unless the script does.
func (s *Store) putAndAdopt(ctx context.Context, parent, name string, content []byte, adopt func(folder string) error) error {
	folder := parent + NewID() + "/"
	if err := s.ReserveFolder(ctx, folder); err != nil {
		return err
	}
	if err := s.options.Blobs.Put(ctx, folder+name, "application/gzip", bytes.NewReader(content)); err != nil {
		return store.BlobFailure(err)
	}
	if err := adopt(folder); err != nil {
		return err
	}
	return s.DiscardFolder(ctx, folder)
}

// EmptyTrash deletes the folders that are due, until none is left or ctx ends.
func (s *Store) EmptyTrash(ctx context.Context) error {
	return s.workOff(ctx, "trash", parallelDeletes, s.destroy)
}

func (s *Store) destroy(ctx context.Context, folder string) error {
	if err := s.options.Blobs.DeleteFolder(ctx, folder); err != nil {
		return store.BlobFailure(err)
	}
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) {
		return s.redis.Client.ZRem(ctx, s.key("trash"), folder).Result()
	})
	return err
}
