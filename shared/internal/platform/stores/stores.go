// Package stores reads and writes the user's own buckets and folders. Unlike
// the blob store's, their objects outlive their jobs, so nothing here deletes one.
package stores

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/s3client"
	"github.com/sluiceq/sluice/shared/internal/platform/stores/storekey"
)

// Object is what is put into a store.
type Object struct {
	blob.Info
	Content      io.Reader
	CacheControl string
	// Job is the id of the one that made it.
	Job string
}

// Refusal is a failure that stays until someone mends the store or its settings.
type Refusal struct {
	// Reason names no bucket or path, which Err may.
	Reason string
	Err    error
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s: %v", r.Reason, r.Err) }

// place takes keys from its own root.
type place interface {
	put(ctx context.Context, key string, object Object) error
	open(ctx context.Context, key string) (io.ReadCloser, blob.Info, error)
	link(ctx context.Context, key string, validFor time.Duration) (string, error)
}

// Store keeps every key under its prefix.
type Store struct {
	place             place
	prefix, publicURL string
}

// Set holds stores by name.
type Set map[string]Store

// New makes no connection.
func New(configured map[string]config.Store) Set {
	set := Set{}
	for name, settings := range configured {
		store := Store{place: folder(settings.Folder), prefix: settings.Root(), publicURL: settings.PublicURL}
		if settings.Bucket != "" {
			store.place = &bucket{name: settings.Bucket, client: s3client.Lazy{Region: settings.Region}}
		}
		set[name] = store
	}
	return set
}

func (s Store) whole(key string) (string, error) {
	if err := storekey.Check(key); err != nil {
		return "", &Refusal{Reason: "the key is not valid", Err: err}
	}
	return s.prefix + key, nil
}

// Put replaces what is under key. Readers see the whole of one object or the other.
func (s Store) Put(ctx context.Context, key string, object Object) error {
	key, err := s.whole(key)
	if err != nil {
		return err
	}
	return s.place.put(ctx, key, object)
}

// Open gives blob.ErrNotFound for a key that is not there, or may not be read.
func (s Store) Open(ctx context.Context, key string) (io.ReadCloser, blob.Info, error) {
	key, err := s.whole(key)
	if err != nil {
		return nil, blob.Info{}, err
	}
	return s.place.open(ctx, key)
}

// Link gives a signed one, or none for a folder.
func (s Store) Link(ctx context.Context, key string, validFor time.Duration) (string, error) {
	key, err := s.whole(key)
	if err != nil {
		return "", err
	}
	return s.place.link(ctx, key, validFor)
}

// PublicURL is empty for a store that has none.
func (s Store) PublicURL(key string) string {
	if s.publicURL == "" {
		return ""
	}
	// PathEscape would leave a plus, which S3 reads as a space.
	return strings.TrimRight(s.publicURL, "/") + "/" + strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(s.prefix+key))
}
