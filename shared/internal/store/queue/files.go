package queue

import (
	"context"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// NewFileID makes the id of an uploaded file. Scripts know a file by its prefix.
func NewFileID() string { return "file_" + NewID() }

// File is an upload. It outlasts ExpiresAt while a job or schedule needs it.
type File struct {
	ID, Tenant string
	// Folder holds its blob.
	Folder    string
	ExpiresAt time.Time
}

type storedFile struct {
	Tenant  string `json:"tenant"`
	Folder  string `json:"folder"`
	Expires int64  `json:"expires,omitempty"`
}

func parseFile(id, text string) File {
	var stored storedFile
	readLine(text, &stored)
	return File{ID: id, Tenant: store.Unescape(stored.Tenant), Folder: stored.Folder, ExpiresAt: timeAt(stored.Expires)}
}

// CreateFile records a file, which must come before writing its blob.
// writableFor is how long an upload link to it is valid.
func (s *Store) CreateFile(ctx context.Context, file File, keep, writableFor time.Duration) (File, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if s.Full(ctx) {
		return File{}, store.ErrFull
	}
	stored := writeLine(storedFile{Tenant: store.Escape(file.Tenant), Folder: file.Folder})
	answer, err := s.run(ctx, fileCreateScript, file.ID, stored, ceilMillis(keep), ceilMillis(writableFor))
	return parseFile(file.ID, answer.text(0)), err
}

// File reads a file's record.
func (s *Store) File(ctx context.Context, tenant, id string) (File, error) {
	text, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.Get(ctx, s.key("file:"+id)).Result()
	})
	if err != nil {
		return File{}, err
	}
	file := parseFile(id, text)
	if tenant != store.AnyTenant && file.Tenant != tenant {
		return File{}, store.ErrNotFound
	}
	return file, nil
}

// DeleteFile cancels the jobs that still need a file and erases its record.
// Its folder goes to the trash.
func (s *Store) DeleteFile(ctx context.Context, tenant, id string) error {
	for {
		answer, err := s.run(ctx, fileDeleteScript, store.Escape(tenant), id)
		if err != nil {
			return err
		}
		if answer.text(0) != "more" {
			return statusError(answer, 0)
		}
	}
}
