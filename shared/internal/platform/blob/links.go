package blob

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// DownloadURL implements Store.
func (f *FolderStore) DownloadURL(ctx context.Context, key string, validFor time.Duration) (string, error) {
	return f.link(ctx, http.MethodGet, key, url.Values{}, validFor)
}

// UploadURL implements Store.
func (f *FolderStore) UploadURL(ctx context.Context, key string, bytes int64, validFor time.Duration) (string, error) {
	if err := checkUploadSize(bytes); err != nil {
		return "", err
	}
	return f.link(ctx, http.MethodPut, key, url.Values{"bytes": {strconv.FormatInt(bytes, 10)}}, validFor)
}

func (f *FolderStore) link(ctx context.Context, method, key string, query url.Values, validFor time.Duration) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	query.Set("expires", strconv.FormatInt(time.Now().Add(validFor).Unix(), 10))
	signature, err := f.sign(ctx, method, key, query)
	if err != nil {
		return "", err
	}
	query.Set("signature", signature)
	return (&url.URL{Path: LinkPath + key, RawQuery: query.Encode()}).String(), nil
}

func (f *FolderStore) sign(ctx context.Context, method, key string, query url.Values) (string, error) {
	secret, err := f.signingKey(ctx)
	if err != nil {
		return "", fmt.Errorf("get the key that signs links: %w", err)
	}
	mac := hmac.New(sha256.New, secret)
	// "blob" keeps these signatures apart from others made with the same key.
	fmt.Fprintf(mac, "blob %s %q %q %q", method, key, query.Get("expires"), query.Get("bytes"))
	return hex.EncodeToString(mac.Sum(nil)), nil
}

// ServeHTTP answers the store's links. It expects the whole path, LinkPath included.
func (f *FolderStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A blob is a user's content on the API's own origin: it must not run as a page.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")

	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if method != http.MethodGet && method != http.MethodPut {
		w.Header().Set("Allow", "GET, HEAD, PUT")
		refuse(w, http.StatusMethodNotAllowed, "a link takes GET, HEAD or PUT")
		return
	}
	key, query := strings.TrimPrefix(r.URL.Path, LinkPath), r.URL.Query()
	signature, err := f.sign(r.Context(), method, key, query)
	expires, _ := strconv.ParseInt(query.Get("expires"), 10, 64)
	switch {
	case err != nil:
		unavailable(w, err)
	case !hmac.Equal([]byte(signature), []byte(query.Get("signature"))):
		refuse(w, http.StatusForbidden, "the link is not valid for this request")
	case time.Now().Unix() > expires:
		refuse(w, http.StatusForbidden, "the link has expired")
	case method == http.MethodPut:
		f.receive(w, r, key, query.Get("bytes"))
	default:
		f.serve(w, r, key)
	}
}

func (f *FolderStore) serve(w http.ResponseWriter, r *http.Request, key string) {
	file, err := f.open(key)
	if errors.Is(err, ErrNotFound) {
		refuse(w, http.StatusNotFound, "the file does not exist, or has expired")
		return
	}
	if err != nil {
		unavailable(w, err)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", file.info.ContentType)
	w.Header().Set("Cache-Control", "private")
	http.ServeContent(w, r, "", file.modified, file)
}

func (f *FolderStore) receive(w http.ResponseWriter, r *http.Request, key, bytes string) {
	// net/http holds the body to its Content-Length.
	if strconv.FormatInt(r.ContentLength, 10) != bytes {
		refuse(w, http.StatusForbidden, "the link takes a Content-Length of exactly "+bytes)
		return
	}
	contentType := r.Header.Get("Content-Type")
	if err := checkContentType(contentType); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	err := f.write(r.Context(), key, contentType, r.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled) {
		refuse(w, http.StatusBadRequest, "the upload was cut off")
	} else if err != nil {
		unavailable(w, err)
	}
}

func unavailable(w http.ResponseWriter, err error) {
	slog.Error("a blob's link could not be served", "error", err)
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, "the blob store is unavailable")
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"title": http.StatusText(status), "status": status, "detail": detail})
}
