package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const fileName = "file"

// Open asks to read a file.
type Open struct {
	Lease  string `json:"lease"`
	Source string `json:"source" doc:"An upload or a store's object that the job's input names, or the file of this job, of one that it comes after, or of a child"`
}

// Save asks to store the job's one file.
type Save struct {
	Lease string `json:"lease"`
	Bytes *int64 `json:"bytes" doc:"The file's exact size, up to 5 GiB"`
}

// Upload is where that goes.
type Upload struct {
	UploadURL string `json:"upload_url,omitempty" doc:"Takes a PUT of the file with its Content-Type, without a key, for an hour. Absent for an empty file, which is stored already"`
	URL       string `json:"url" doc:"Put it into the result as url, and callers get a signed link there"`
}

// Open gives a file with a signed link. Its errors include blob.ErrNotFound.
func (c Call) Open(ctx context.Context, open Open) (job.File, error) {
	l, record, err := c.holder(ctx, open.Lease)
	if err != nil {
		return job.File{}, err
	}
	ref, _ := source.Parse(open.Source)
	if ref == (source.Ref{}) {
		ref.Job = submit.JobOfLink(open.Source)
	}
	if ref == (source.Ref{}) {
		return job.File{}, job.Invalid("source", "must be sluice://files/ID, sluice://stores/STORE/KEY or a job's file: a worker fetches any other URL itself")
	}
	if ref.Store != "" {
		return c.openInStore(ctx, record, open.Source, ref)
	}
	if ref.File != "" && !slices.Contains(record.Files, ref.File) {
		return job.File{}, blob.ErrNotFound
	}
	if ref.Job == record.ID {
		record.KeptFile = cmp.Or(c.unkeptFile(ctx, record, l.ticket), record.KeptFile)
	}
	key, err := c.reader().StoredKey(ctx, *record, ref)
	if err != nil {
		return job.File{}, err
	}
	info, err := c.Blobs.Stat(ctx, key)
	if errors.Is(err, blob.ErrNotFound) {
		return job.File{}, err
	} else if err != nil {
		return job.File{}, store.BlobFailure(err)
	}
	link, err := c.reader().Link(ctx, key, c.Caller.BaseURL)
	return job.File{URL: link, ContentType: info.ContentType, Bytes: info.Bytes}, err
}

// Save replaces any file that the attempt has saved before. It is kept if the attempt succeeds, or takes a step.
func (c Call) Save(ctx context.Context, save Save) (Upload, error) {
	if save.Bytes == nil || *save.Bytes < 0 || *save.Bytes > blob.MaxUploadBytes {
		return Upload{}, job.Invalid("bytes", "must be the file's size, up to %d GiB", blob.MaxUploadBytes>>30)
	}
	l, record, err := c.holder(ctx, save.Lease)
	if err != nil {
		return Upload{}, err
	}
	if record.SaveTo.Store != "" && *save.Bytes > maxStoreBytes {
		return Upload{}, job.Invalid("bytes", "must be at most %d MiB for a job with save_to", maxStoreBytes>>20)
	}
	_, folder := foldersOf(record, l.ticket)
	if err := c.reserve(ctx, record, folder, folder+fileName); err != nil {
		return Upload{}, err
	}
	upload := Upload{URL: "sluice://jobs/" + record.ID}
	if *save.Bytes == 0 { // No link can be limited to that size.
		return upload, store.BlobFailure(c.Blobs.Put(ctx, folder+fileName, "", strings.NewReader("")))
	}
	link, err := c.Blobs.UploadURL(ctx, folder+fileName, *save.Bytes, submit.LinkLasts)
	upload.UploadURL = blob.Absolute(link, c.Caller.BaseURL)
	return upload, store.BlobFailure(err)
}

// unkeptFile gives the key of the file that an attempt has saved since its job last kept one, or nothing.
func (c Call) unkeptFile(ctx context.Context, record *queue.Record, ticket queue.Ticket) string {
	if _, folder := foldersOf(record, ticket); record.SavedFile != folder+fileName {
		return ""
	}
	// The worker may have got the link and not used it.
	if _, err := c.Blobs.Stat(ctx, record.SavedFile); errors.Is(err, blob.ErrNotFound) {
		return ""
	}
	return record.SavedFile
}

// foldersOf gives a job's folder, and the one in it for an attempt's blobs. That is another once a step has kept its file.
func foldersOf(record *queue.Record, ticket queue.Ticket) (jobFolder, folder string) {
	jobFolder = blob.Folder(record.Tenant, record.ID)
	return jobFolder, jobFolder + "attempt-" + queue.Digest(ticket.Token(), record.KeptFile) + "/"
}

func (c Call) reserve(ctx context.Context, record *queue.Record, folder, file string) error {
	err := c.Queue.ReserveForRemote(ctx, record, blob.Folder(record.Tenant, record.ID), folder, file)
	if errors.Is(err, store.ErrNotFound) {
		return ErrStale
	}
	return err
}

// linkTo is for JSON that is too large for a reply.
func (c Call) linkTo(ctx context.Context, record *queue.Record, content []byte) (string, error) {
	return c.linkToCopy(ctx, record, "application/json", bytes.NewReader(content))
}

// linkToCopy uses a folder that nothing adopts, so that is deleted once the link has ended.
func (c Call) linkToCopy(ctx context.Context, record *queue.Record, contentType string, content io.ReadSeeker) (string, error) {
	folder := blob.Folder(record.Tenant, record.ID) + queue.NewID() + "/"
	if err := c.reserve(ctx, record, folder, ""); err != nil {
		return "", err
	}
	if err := c.Blobs.Put(ctx, folder+"copy", contentType, content); err != nil {
		return "", store.BlobFailure(err)
	}
	return c.reader().Link(ctx, folder+"copy", c.Caller.BaseURL)
}
