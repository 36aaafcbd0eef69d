package queue

import (
	"context"
	"errors"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// BlobStoreKey names the key that says which blob store holds this namespace's blobs.
func (s *Store) BlobStoreKey() string { return s.key("blob_store") }

// BlobStore reads that key. It is empty at first.
func (s *Store) BlobStore(ctx context.Context) (string, error) {
	noted, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.Get(ctx, s.BlobStoreKey()).Result()
	})
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return noted, err
}

// NoteBlobStore sets that key if it is still as it was read, and gives what it holds then.
func (s *Store) NoteBlobStore(ctx context.Context, read, note string) (string, error) {
	answer, err := s.run(ctx, blobStoreScript, read, note)
	return answer.text(0), err
}
