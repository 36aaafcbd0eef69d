package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
)

const minAdminKeyLength = 16

// CheckAdminKey refuses a first admin key that could be guessed. No key is no fault.
func CheckAdminKey(key string) error {
	if key != "" && utf8.RuneCountInString(key) < minAdminKeyLength {
		return fmt.Errorf("must have at least %d characters: make one with openssl rand -hex 24", minAdminKeyLength)
	}
	return nil
}

// Key is a stored API key. The secret itself is never stored.
type Key struct {
	ID string `json:"id"`
	// Hash is the SHA-256 of the secret, in hex.
	Hash      string    `json:"hash"`
	Name      string    `json:"name,omitempty"`
	Role      string    `json:"role"`
	Tenant    string    `json:"tenant,omitempty"`
	Kinds     []string  `json:"kinds,omitempty"`
	Endpoints []string  `json:"endpoints,omitzero"`
	Stores    []string  `json:"stores,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Traced says that every schedule which it has put names it. Early releases noted no key.
	Traced bool `json:"traced,omitempty"`
}

// Expired reports whether the key counts as revoked by now.
func (k Key) Expired() bool { return !k.ExpiresAt.IsZero() && !time.Now().Before(k.ExpiresAt) }

// PutKey stores a key.
func (s *Store) PutKey(ctx context.Context, key Key) error {
	text, _ := strictjson.Encode(key) // A Key can always be encoded.
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) {
		return s.redis.Client.HSet(ctx, s.keys(), key.ID, text).Result()
	})
	return err
}

// Key reads a key. Nothing caches it, so that revoking it takes effect at once.
func (s *Store) Key(ctx context.Context, id string) (Key, error) {
	text, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.HGet(ctx, s.keys(), id).Result()
	})
	var key Key
	if err == nil && json.Unmarshal([]byte(text), &key) != nil {
		err = store.ErrNotFound
	}
	return key, err
}

// Why a key no longer counts.
var (
	ErrRevoked = errors.New("the key has been revoked")
	ErrExpired = errors.New("the key has expired")
)

// Ended says why the key that something lasting began with no longer counts. No id has no end, and
// neither has any key while Redis is away, when there is nothing new to send.
func (s *Store) Ended(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	switch key, err := s.Key(ctx, id); {
	case errors.Is(err, store.ErrNotFound):
		return ErrRevoked
	case key.Expired():
		return ErrExpired
	}
	return nil
}

// Keys lists a tenant's keys, or all, by id.
func (s *Store) Keys(ctx context.Context, tenant string) ([]Key, error) {
	var keys []Key
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		pairs, err := store.Command(ctx, s.redis, func(ctx context.Context) (pairs []string, err error) {
			pairs, cursor, err = s.redis.Client.HScan(ctx, s.keys(), cursor, "", 1000).Result()
			return pairs, err
		})
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(pairs, 2) {
			if key := (Key{}); json.Unmarshal([]byte(pair[1]), &key) == nil && (tenant == store.AnyTenant || key.Tenant == tenant) {
				keys = append(keys, key)
			}
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(keys, func(a, b Key) bool { return a.ID == b.ID }), nil
}

// DeleteKey revokes a key, if it exists.
func (s *Store) DeleteKey(ctx context.Context, id string) error {
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) (int64, error) {
		return s.redis.Client.HDel(ctx, s.keys(), id).Result()
	})
	return err
}

// EraseKeys revokes a tenant's keys, but for the one with the id spared, if any.
func (s *Store) EraseKeys(ctx context.Context, tenant, spared string) error {
	if tenant == store.AnyTenant {
		return store.ErrNotFound
	}
	keys, err := s.Keys(ctx, tenant)
	for i := 0; i < len(keys) && err == nil; i++ {
		if keys[i].ID != spared {
			err = s.DeleteKey(ctx, keys[i].ID)
		}
	}
	return err
}

func (s *Store) keys() string { return s.redis.Prefix + "keys" }
