package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// blobsLost is what an operator puts in place of the note, to let another blob store in.
const blobsLost = "lost"

// checkBlobStore refuses a blob store that is not this Redis's. Redis notes an id and where
// it was last seen, and the store holds a marker of that id, which moves with the blobs.
// With mayClaim, a Redis that has no store yet gets this one.
func (a *App) checkBlobStore(ctx context.Context, mayClaim bool) error {
	note, err := a.queue.BlobStore(ctx)
	if err != nil {
		return err
	}
	if note == "" || note == blobsLost {
		if !mayClaim {
			return nil
		}
		if note, err = a.claimBlobStore(ctx, note); note == "" {
			return err
		}
	}
	id, lastSeen, _ := strings.Cut(note, " ")
	// A bucket's name is enough, which spares each Lambda's start a call to S3.
	if a.settings.Bucket != "" && lastSeen == a.blobStoreName() {
		return nil
	}
	if _, err := a.blobs.Stat(ctx, marker(id)); errors.Is(err, blob.ErrNotFound) {
		return a.wrongBlobStore("which was last seen as " + lastSeen)
	} else if err != nil {
		return blobsUnchecked(err)
	}
	if lastSeen != a.blobStoreName() {
		_, err = a.queue.NoteBlobStore(ctx, note, id+" "+a.blobStoreName())
	}
	return err
}

func marker(id string) string { return "marker-" + id }

// claimBlobStore gives the note that stands, which is another process's if that was quicker.
func (a *App) claimBlobStore(ctx context.Context, read string) (note string, err error) {
	if read != blobsLost {
		if err := a.checkHasJobsBlobs(ctx); err != nil {
			return "", err
		}
	}
	id := queue.NewID()
	if err := a.blobs.Put(ctx, marker(id), "text/plain", strings.NewReader("Sluice knows its blob store by this file.\n")); err != nil {
		return "", blobsUnchecked(err)
	}
	return a.queue.NoteBlobStore(ctx, read, id+" "+a.blobStoreName())
}

// checkHasJobsBlobs is for a Redis that has jobs but no note. It looks for the newest jobs' blobs.
func (a *App) checkHasJobsBlobs(ctx context.Context) (refusal error) {
	for _, state := range []job.State{job.Queued, job.Done, job.Failed} {
		records, _, err := a.queue.List(ctx, queue.Filter{State: state}, 0, queue.MaxPerCall)
		if err != nil {
			return err
		}
		for _, record := range records {
			key := a.someBlobOf(ctx, record)
			if key == "" {
				continue
			}
			if _, err := a.blobs.Stat(ctx, key); !errors.Is(err, blob.ErrNotFound) {
				return nil
			}
			refusal = a.wrongBlobStore("which has the data of job " + record.ID)
		}
	}
	return refusal
}

func (a *App) someBlobOf(ctx context.Context, record queue.Record) string {
	key := cmp.Or(record.Spec.InputBlob, record.Output.ResultBlob, record.Output.FileBlob)
	// A job that has failed may have named an upload which never came.
	if key == "" && len(record.Files) > 0 && record.State != job.Failed {
		if file, err := a.queue.File(ctx, record.Tenant, record.Files[0]); err == nil {
			return submit.FileKey(file)
		}
	}
	return key
}

func (a *App) blobStoreName() string {
	if a.settings.Bucket != "" {
		return "SLUICE_BUCKET=" + a.settings.Bucket
	}
	folder, _ := filepath.Abs(a.settings.DataDir) // Only a message goes by it.
	return "SLUICE_DATA=" + folder
}

func (a *App) wrongBlobStore(rightOne string) error {
	return store.Unfit("%s is not this Redis's blob store, %s. Use that one, or copy all of it here. If it is gone for good, run this in Redis: SET %s %s",
		a.blobStoreName(), rightOne, a.queue.BlobStoreKey(), blobsLost)
}

// blobsUnchecked lets small jobs go on while the blob store fails. Those that need it wait.
func blobsUnchecked(err error) error {
	slog.Warn("cannot tell whether the blob store is this Redis's", "error", err)
	return nil
}

// checkStoresApart refuses a store through which a job could read or replace every tenant's blobs.
func checkStoresApart(settings config.Settings) error {
	for name, own := range settings.File.Stores {
		overlaps := own.Bucket != "" && own.Bucket == settings.Bucket && blob.MayHaveBlobs(own.Root())
		if own.Folder != "" {
			folder, data := realPath(filepath.Join(own.Folder, own.Root())), realPath(settings.DataDir)
			overlaps = strings.HasPrefix(folder, data) || strings.HasPrefix(data, folder)
		}
		if overlaps {
			return fmt.Errorf("stores.%s overlaps Sluice's own data in SLUICE_BUCKET or SLUICE_DATA: give it a folder or a prefix of its own", name)
		}
	}
	return nil
}

// realPath follows links as far as a folder exists, and ends with a separator.
func realPath(folder string) string {
	folder, _ = filepath.Abs(folder) // That fails only without a working folder.
	if resolved, err := filepath.EvalSymlinks(folder); err == nil || folder == filepath.Dir(folder) {
		return strings.TrimSuffix(resolved, string(filepath.Separator)) + string(filepath.Separator)
	}
	return realPath(filepath.Dir(folder)) + filepath.Base(folder) + string(filepath.Separator)
}
