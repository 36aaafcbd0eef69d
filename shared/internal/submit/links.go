package submit

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// Links makes links to jobs' files that last as long as the file. They lead
// to the API, since the blob store's own end with the credentials that signed them.
type Links struct {
	// Secret gives the key that signs them.
	Secret func(context.Context) ([]byte, error)
	// PublicURL is the API's address as configured. LocalURL is where this process listens, if it does.
	PublicURL, LocalURL string
}

// SignFile gives the signature of the lasting link to a job's file.
func SignFile(secret []byte, id string) string {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "file %q", id)
	return hex.EncodeToString(mac.Sum(nil))
}

// withSecretReadOnce is for one input, which may refer to a batch with a file on every line.
func (l Links) withSecretReadOnce(ctx context.Context) Links {
	read := l.Secret
	once := sync.OnceValues(func() ([]byte, error) { return read(ctx) })
	l.Secret = func(context.Context) ([]byte, error) { return once() }
	return l
}

// toFile takes the API's address as the submitter used it.
func (l Links) toFile(ctx context.Context, reader Reader, of queue.Record, usedURL string) (string, error) {
	if of.Output.PublicURL != "" {
		return of.Output.PublicURL, nil
	}
	base := strings.TrimSuffix(cmp.Or(l.PublicURL, usedURL, l.LocalURL), "/")
	if base == "" {
		return reader.FileURL(ctx, of, "")
	}
	secret, err := l.Secret(ctx)
	return base + "/v1/jobs/" + of.ID + "/file?signature=" + SignFile(secret, of.ID), err
}

// LinkedResult is Result for another job: its url, if the job saved a file, is such a link, which it also gives.
func (r Reader) LinkedResult(ctx context.Context, of queue.Record, links Links, usedURL string) (result json.RawMessage, link string, err error) {
	if result, err = r.Result(ctx, of); err != nil || of.Output.FileBlob == "" {
		return result, "", err
	}
	link, err = links.toFile(ctx, r, of, usedURL)
	return withURL(result, link), link, err
}

// JobOfLink gives the id of the job whose file such a link leads to, or nothing for other text.
func JobOfLink(link string) string {
	rest, _, found := strings.Cut(link, "/file?signature=")
	if _, id, isJobs := strings.Cut(rest, "/v1/jobs/"); found && isJobs {
		return id
	}
	return ""
}
