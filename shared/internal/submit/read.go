package submit

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// LinkLasts is how long a link to a job's file is valid. Each read gives a new one.
const LinkLasts = time.Hour

// Reader gives what a job holds, whether that is in Redis or in the blob store.
type Reader struct {
	Queue *queue.Store
	Blobs blob.Store
}

// FileKey is the key of an uploaded file's blob.
func FileKey(file queue.File) string { return file.Folder + "file" }

// Input gives a job's input, from the blob store if it is there.
func (r Reader) Input(ctx context.Context, record queue.Record) (json.RawMessage, error) {
	return r.inlineOrBlob(ctx, record.Input, record.Spec.InputBlob)
}

// Result gives a job's result as it was stored, or nil if it has none.
func (r Reader) Result(ctx context.Context, record queue.Record) (json.RawMessage, error) {
	return r.inlineOrBlob(ctx, record.Result, record.Output.ResultBlob)
}

func (r Reader) inlineOrBlob(ctx context.Context, inline json.RawMessage, key string) (json.RawMessage, error) {
	if key == "" {
		return inline, nil
	}
	return r.Blob(ctx, key)
}

// Blob reads a whole one. Its errors are blob.ErrNotFound or store.ErrBlobStore.
func (r Reader) Blob(ctx context.Context, key string) (content []byte, err error) {
	file, _, err := r.Blobs.Open(ctx, key)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(file)
	}
	if err != nil && !errors.Is(err, blob.ErrNotFound) {
		err = store.BlobFailure(err)
	}
	return content, err
}

// SignedResult is Result for a caller: its url, if the job saved a file, is a
// fresh link or a store's public one. baseURL is the API's address, without a final slash.
func (r Reader) SignedResult(ctx context.Context, record queue.Record, baseURL string) (json.RawMessage, error) {
	result, err := r.Result(ctx, record)
	if err != nil || record.Output.FileBlob == "" {
		return result, err
	}
	link := record.Output.PublicURL
	if link == "" {
		link, err = r.FileURL(ctx, record, baseURL)
	}
	return withURL(result, link), err
}

// FileURL gives a fresh link to the file that a job saved.
func (r Reader) FileURL(ctx context.Context, record queue.Record, baseURL string) (string, error) {
	return r.Link(ctx, record.Output.FileBlob, baseURL)
}

// Link gives a fresh link to a blob.
func (r Reader) Link(ctx context.Context, key, baseURL string) (string, error) {
	link, err := r.Blobs.DownloadURL(ctx, key, LinkLasts)
	return blob.Absolute(link, baseURL), store.BlobFailure(err)
}

func withURL(result json.RawMessage, link string) json.RawMessage {
	members, isObject := strictjson.Members(result)
	if !isObject {
		return result
	}
	for i := range members {
		if members[i].Name == "url" {
			members[i].Value = strictjson.String(link)
		}
	}
	return strictjson.Object(members)
}

// Whole gives a job as a caller sees it, with its input and its signed result.
func (r Reader) Whole(ctx context.Context, record queue.Record, baseURL string) (whole job.Job, err error) {
	whole = record.Job
	if whole.Input, err = r.Input(ctx, record); err != nil && !errors.Is(err, blob.ErrNotFound) {
		return whole, err
	}
	whole.Result, err = r.SignedResult(ctx, record, baseURL)
	return whole, err
}
