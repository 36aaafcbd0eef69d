package access

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// SocketPool names the slots of open sockets.
const SocketPool = "sockets"

var (
	//go:embed lua/readers.lua
	readersSource string
	readersScript = redis.NewScript(readersSource)
)

// ErrStarted means that a reader has been started before.
var ErrStarted = errors.New("the reader has been started")

// Reader is someone who follows a job over a socket.
type Reader struct {
	// Connection is API Gateway's name for the socket, and the ID of its slot.
	Connection string `json:"connection"`
	Job        string `json:"job"`
	// Tenant is whose share of the slots it draws on.
	Tenant string `json:"tenant,omitempty"`
	// KeyID is the stored key that it ends with, if any.
	KeyID string `json:"key_id,omitempty"`
	// BaseURL is the API's address in its links.
	BaseURL string `json:"base_url"`
}

// TakenReader is a reader that a dispatcher now has the lease on.
type TakenReader struct {
	Reader
	// State is what it was started or handed on with. It is empty if it was not started in time.
	State []byte
	// Lapsed says that someone has had it since, and did not hand it on.
	Lapsed bool
}

func (s *Store) changeReaders(ctx context.Context, args ...any) ([]string, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return readersScript.Run(ctx, s.redis.Client, []string{s.redis.Prefix + "readers", s.readerKey("")}, args...).StringSlice()
	})
}

func (s *Store) readerKey(connection string) string { return s.redis.Prefix + "reader:" + connection }

// AddReader stores a reader for at most lasts. Unless it is started within patience, it is taken as it is.
func (s *Store) AddReader(ctx context.Context, reader Reader, patience, lasts time.Duration) error {
	text, _ := strictjson.Encode(reader) // A Reader can always be encoded.
	_, err := s.changeReaders(ctx, "add", reader.Connection, text, patience.Milliseconds(), lasts.Milliseconds())
	return err
}

// StartReader has a reader taken at once. callID tells a repeat of this call from a second start.
func (s *Store) StartReader(ctx context.Context, connection, callID string, state []byte) error {
	startedBy, err := s.changeReaders(ctx, "start", connection, callID, state)
	switch {
	case err != nil:
		return err
	case len(startedBy) == 0:
		return store.ErrNotFound
	case startedBy[0] != callID:
		return ErrStarted
	}
	return nil
}

// TakeReaders renews holder's leases on kept, but for those that it has lost, and takes some readers that nobody has.
func (s *Store) TakeReaders(ctx context.Context, holder string, lease time.Duration, kept []string) (taken []TakenReader, lost []string, err error) {
	args := []any{"take", holder, lease.Milliseconds()}
	for _, connection := range kept {
		args = append(args, connection)
	}
	rows, err := s.changeReaders(ctx, args...)
	for row := range slices.Chunk(rows, 4) {
		if reader := (TakenReader{State: []byte(row[2]), Lapsed: row[3] != ""}); json.Unmarshal([]byte(row[1]), &reader.Reader) == nil {
			taken = append(taken, reader)
		} else {
			lost = append(lost, row[0])
		}
	}
	return taken, lost, err
}

// HandOnReader gives up holder's lease, if it still has it.
func (s *Store) HandOnReader(ctx context.Context, connection, holder string, state []byte) error {
	_, err := s.changeReaders(ctx, "hand_on", connection, holder, state)
	return err
}

// Reader reads one.
func (s *Store) Reader(ctx context.Context, connection string) (reader Reader, err error) {
	text, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.HGet(ctx, s.readerKey(connection), "reader").Result()
	})
	if err == nil && json.Unmarshal([]byte(text), &reader) != nil {
		err = store.ErrNotFound
	}
	return reader, err
}

// ForgetReader frees its slot, and then deletes it.
func (s *Store) ForgetReader(ctx context.Context, reader Reader) error {
	err := s.Release(ctx, Slot{Pool: Pool{Name: SocketPool}, ID: reader.Connection, Tenant: reader.Tenant})
	if err == nil {
		_, err = s.changeReaders(ctx, "forget", reader.Connection)
	}
	return err
}
