package stores

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"mime"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
)

// drafts has a folder for each job that is writing. No key can lead there.
const drafts = ".sluice-drafts"

// folder holds plain files, which a web server of another user can read.
type folder string

func (f folder) put(ctx context.Context, key string, object Object) error {
	err := f.write(ctx, key, object)
	for _, lasting := range []syscall.Errno{syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.EEXIST, syscall.EISDIR, syscall.ENOTDIR, syscall.EXDEV} {
		if errors.Is(err, lasting) {
			return &Refusal{Reason: lasting.Error(), Err: err}
		}
	}
	if leadsOut(err) {
		return &Refusal{Reason: "a link leads out of its folder", Err: err}
	}
	return err
}

// leadsOut knows os.Root's own refusal, which has no name, by its not being the system's.
func leadsOut(err error) bool {
	_, ofPath := errors.AsType[*fs.PathError](err)
	_, ofSystem := errors.AsType[syscall.Errno](err)
	return ofPath && !ofSystem
}

func (f folder) write(ctx context.Context, key string, object Object) error {
	if err := os.MkdirAll(string(f), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return err
	}
	defer root.Close()
	own := path.Join(drafts, object.Job)
	// This also takes what an attempt that crashed has left.
	defer func() { _ = root.RemoveAll(own) }()
	if err := cmp.Or(root.MkdirAll(own, 0o700), root.MkdirAll(path.Dir(key), 0o755)); err != nil {
		return err
	}
	draft := path.Join(own, rand.Text())
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, object.Content, object.Bytes)
	if err = cmp.Or(err, file.Sync(), file.Close(), ctx.Err()); err == nil {
		err = root.Rename(draft, key)
	}
	if err == nil {
		blob.SyncFolders(root, key)
	}
	return err
}

func (f folder) open(_ context.Context, key string) (io.ReadCloser, blob.Info, error) {
	file, err := os.OpenInRoot(string(f), key)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || leadsOut(err) {
		err = blob.ErrNotFound
	}
	if err != nil {
		return nil, blob.Info{}, err
	}
	stat, err := file.Stat()
	if err != nil || !stat.Mode().IsRegular() {
		file.Close()
		return nil, blob.Info{}, cmp.Or(err, blob.ErrNotFound)
	}
	return file, blob.InfoOf(new(mime.TypeByExtension(path.Ext(key))), new(stat.Size())), nil
}

func (folder) link(context.Context, string, time.Duration) (string, error) { return "", nil }
