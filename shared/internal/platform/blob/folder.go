package blob

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// maxContentTypeBytes bounds the first line of a file.
const maxContentTypeBytes = 1024

// FolderStore is the store in a folder, which several processes may share. It
// also serves its own links, as an http.Handler for LinkPath.
//
// A blob's file is its content type on one line, then its content, so that one
// rename publishes both.
type FolderStore struct {
	dir        string
	signingKey func(context.Context) ([]byte, error)
}

// NewFolder returns the store in dir, which is made by the first Put.
// signingKey must give the same key in every process.
func NewFolder(dir string, signingKey func(context.Context) ([]byte, error)) *FolderStore {
	return &FolderStore{dir: dir, signingKey: signingKey}
}

// Put implements Store.
func (f *FolderStore) Put(ctx context.Context, key, contentType string, content io.ReadSeeker) error {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return f.write(ctx, key, contentType, content)
}

func (f *FolderStore) write(ctx context.Context, key, contentType string, content io.Reader) error {
	if err := cmp.Or(checkKey(key), checkContentType(contentType), ctx.Err()); err != nil {
		return err
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()

	// The draft is beside the blob, so DeleteFolder also takes what a crash left.
	draft := path.Join(path.Dir(key), "."+rand.Text())
	file, err := create(root, draft)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(strings.NewReader(cmp.Or(contentType, defaultContentType)+"\n"), content))
	if err = cmp.Or(err, file.Sync(), file.Close(), ctx.Err()); err == nil {
		err = root.Rename(draft, key)
	}
	if err != nil {
		_ = root.Remove(draft)
		prune(root, path.Dir(key))
		return err
	}
	SyncFolders(root, key)
	return nil
}

// SyncFolders makes a file's name outlast a power cut, as its job does. Not every file system can sync a folder.
func SyncFolders(root *os.Root, key string) {
	for key != "." {
		key = path.Dir(key)
		if folder, err := root.Open(key); err == nil {
			_, _ = folder.Sync(), folder.Close()
		}
	}
}

func checkContentType(contentType string) error {
	if len(contentType) >= maxContentTypeBytes || strings.ContainsAny(contentType, "\r\n") {
		return fmt.Errorf("a content type is one line of under %d bytes", maxContentTypeBytes)
	}
	return nil
}

// create makes a file and its folders. It tries again if another process
// prunes a folder in the moment that it is empty.
func create(root *os.Root, name string) (file *os.File, err error) {
	for range 100 {
		if err = root.MkdirAll(path.Dir(name), 0o700); err == nil {
			file, err = root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return file, err
}

// prune removes dir and its parents for as long as they are empty.
func prune(root *os.Root, dir string) {
	for dir != "." && root.Remove(dir) == nil {
		dir = path.Dir(dir)
	}
}

// storedFile reads a blob's content, without its first line.
type storedFile struct {
	*io.SectionReader
	io.Closer
	info     Info
	modified time.Time
}

func (f *FolderStore) open(key string) (*storedFile, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	file, err := os.OpenInRoot(f.dir, key)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	stored, err := readHead(file)
	if err != nil {
		file.Close()
	}
	return stored, err
}

func readHead(file *os.File) (*storedFile, error) {
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if stat.IsDir() {
		return nil, ErrNotFound
	}
	line, err := bufio.NewReaderSize(file, maxContentTypeBytes).ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("%s is not a blob's file: %w", file.Name(), err)
	}
	start := int64(len(line))
	info := Info{ContentType: string(line[:start-1]), Bytes: stat.Size() - start}
	return &storedFile{io.NewSectionReader(file, start, info.Bytes), file, info, stat.ModTime()}, nil
}

// Open implements Store.
func (f *FolderStore) Open(_ context.Context, key string) (io.ReadCloser, Info, error) {
	file, err := f.open(key)
	if err != nil {
		return nil, Info{}, err
	}
	return file, file.info, nil
}

// Stat implements Store.
func (f *FolderStore) Stat(_ context.Context, key string) (Info, error) {
	file, err := f.open(key)
	if err != nil {
		return Info{}, err
	}
	return file.info, file.Close()
}

// DeleteFolder implements Store.
func (f *FolderStore) DeleteFolder(_ context.Context, folder string) error {
	if err := checkFolder(folder); err != nil {
		return err
	}
	root, err := os.OpenRoot(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer root.Close()
	name := path.Clean(folder)
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	prune(root, path.Dir(name))
	return nil
}
