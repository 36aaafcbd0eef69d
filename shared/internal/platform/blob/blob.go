// Package blob stores what is too large for Redis: in S3 or MinIO, or in a
// folder when local.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

// ErrNotFound means that nothing is stored under a key.
var ErrNotFound = errors.New("no such blob")

// Store holds blobs under slash-separated keys.
type Store interface {
	// Put stores content from its start. Readers see all of it or nothing.
	Put(ctx context.Context, key, contentType string, content io.ReadSeeker) error
	Open(ctx context.Context, key string) (io.ReadCloser, Info, error)
	// Stat describes a blob without reading it.
	Stat(ctx context.Context, key string) (Info, error)
	// DeleteFolder removes every blob under folder, which ends in a slash.
	DeleteFolder(ctx context.Context, folder string) error
	// DownloadURL and UploadURL give links that need no API key. A link that
	// starts with "/" is relative to the API, which serves it at LinkPath.
	DownloadURL(ctx context.Context, key string, validFor time.Duration) (string, error)
	// UploadURL takes a PUT of exactly that many bytes.
	UploadURL(ctx context.Context, key string, bytes int64, validFor time.Duration) (string, error)
}

// LinkPath is where the API mounts a Store that is also an http.Handler.
const LinkPath = "/blobs/"

// MaxUploadBytes is the most that S3 takes in one PUT.
const MaxUploadBytes = 5 << 30

// Absolute puts the API's address before a link that is relative to it.
func Absolute(link, baseURL string) string {
	if strings.HasPrefix(link, "/") {
		return baseURL + link
	}
	return link
}

// Info describes a stored blob.
type Info struct {
	ContentType string
	Bytes       int64
}

// TenantFolder holds all of a tenant's blobs. The name is hashed, since it is
// the user's own text and would show in links.
func TenantFolder(tenant string) string {
	sum := sha256.Sum256([]byte(tenant))
	return hex.EncodeToString(sum[:16]) + "/"
}

// MayHaveBlobs reports whether a prefix, which is empty or ends in a slash, is the root or lies in some tenant's folder.
func MayHaveBlobs(prefix string) bool {
	first, _, _ := strings.Cut(prefix, "/")
	_, err := hex.DecodeString(first)
	return prefix == "" || err == nil && len(first+"/") == len(TenantFolder(""))
}

// Folder holds the blobs of one job, file or batch.
func Folder(tenant, id string) string { return TenantFolder(tenant) + id + "/" }

// defaultContentType is that of a blob that was stored without one.
const defaultContentType = "application/octet-stream"

// checkKey refuses what the two stores would read differently. Names that
// start with a dot are the folder store's own.
func checkKey(key string) error {
	if !fs.ValidPath(key) || strings.Contains("/"+key, "/.") {
		return fmt.Errorf("%q is not a blob key", key)
	}
	return nil
}

// checkFolder keeps a slip, such as an empty name, from deleting too much.
func checkFolder(folder string) error {
	if name, ok := strings.CutSuffix(folder, "/"); !ok || checkKey(name) != nil {
		return fmt.Errorf("%q is not a blob folder", folder)
	}
	return nil
}

// checkUploadSize refuses zero, since the SDK leaves a zero length out of the
// signature and such a link would take a file of any size.
func checkUploadSize(bytes int64) error {
	if bytes < 1 {
		return errors.New("an upload must have at least one byte")
	}
	return nil
}
