package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluiceq/sluice/shared/internal/platform/s3client"
)

type s3Store struct {
	bucket string
	client s3client.Lazy
	// minio is nil until the server has been asked what it is.
	minio atomic.Pointer[bool]
}

// NewS3 returns the store in an S3 bucket. It connects on first use. With
// AWS_ENDPOINT_URL_S3 set it suits MinIO and other compatible servers.
func NewS3(bucket string) Store { return &s3Store{bucket: bucket} }

// clientFor checks a key and returns the client.
func (s *s3Store) clientFor(ctx context.Context, key string) (*s3.Client, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	// A listing is XML, which cannot hold most of these, so the blob could never be deleted.
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, fmt.Errorf("the blob key %q has a control character", key)
	}
	return s.client.Get(ctx)
}

func (s *s3Store) Put(ctx context.Context, key, contentType string, content io.ReadSeeker) error {
	client, err := s.clientFor(ctx, key)
	if err != nil {
		return err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &key, Body: content, ContentType: new(cmp.Or(contentType, defaultContentType)),
	})
	return err
}

func (s *s3Store) Open(ctx context.Context, key string) (io.ReadCloser, Info, error) {
	client, err := s.clientFor(ctx, key)
	if err != nil {
		return nil, Info{}, err
	}
	object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &key})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, Info{}, ErrNotFound
	}
	if err != nil {
		return nil, Info{}, err
	}
	return object.Body, InfoOf(object.ContentType, object.ContentLength), nil
}

func (s *s3Store) Stat(ctx context.Context, key string) (Info, error) {
	client, err := s.clientFor(ctx, key)
	if err != nil {
		return Info{}, err
	}
	object, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key})
	if _, missing := errors.AsType[*types.NotFound](err); missing {
		// The answer to HEAD is the same for a missing bucket. That to GET is not.
		body, info, err := s.Open(ctx, key)
		if err != nil {
			return Info{}, err
		}
		return info, body.Close()
	}
	if err != nil {
		return Info{}, err
	}
	return InfoOf(object.ContentType, object.ContentLength), nil
}

// InfoOf reads what S3 says of an object.
func InfoOf(contentType *string, bytes *int64) Info {
	return Info{ContentType: cmp.Or(aws.ToString(contentType), defaultContentType), Bytes: aws.ToInt64(bytes)}
}

func (s *s3Store) DeleteFolder(ctx context.Context, folder string) error {
	if err := checkFolder(folder); err != nil {
		return err
	}
	client, err := s.clientFor(ctx, folder[:len(folder)-1])
	if err != nil {
		return err
	}
	// A page of a listing and a bulk delete both hold up to 1,000 keys.
	pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &folder})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		if err := s.deleteObjects(ctx, client, page.Contents); err != nil {
			return err
		}
	}
	return nil
}

func (s *s3Store) deleteObjects(ctx context.Context, client *s3.Client, objects []types.Object) error {
	if len(objects) == 0 {
		return nil
	}
	keys := make([]types.ObjectIdentifier, len(objects))
	for i, object := range objects {
		keys[i].Key = object.Key
	}
	reply, err := client.DeleteObjects(ctx, &s3.DeleteObjectsInput{
		Bucket: &s.bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)},
	}, withContentMD5)
	if err != nil {
		return err
	}
	if failed := reply.Errors; len(failed) > 0 {
		return fmt.Errorf("%d blobs were not deleted; %s: %s", len(failed), aws.ToString(failed[0].Key), aws.ToString(failed[0].Code))
	}
	return nil
}

// withContentMD5 adds the checksum that older compatible servers demand of a
// bulk delete, and that the SDK no longer sends.
func withContentMD5(o *s3.Options) {
	if o.BaseEndpoint != nil {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

func (s *s3Store) DownloadURL(ctx context.Context, key string, validFor time.Duration) (string, error) {
	client, err := s.clientFor(ctx, key)
	if err != nil {
		return "", err
	}
	link, err := s3client.Presigner(client, validFor).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &key})
	if err != nil {
		return "", err
	}
	return link.URL, nil
}

func (s *s3Store) UploadURL(ctx context.Context, key string, bytes int64, validFor time.Duration) (string, error) {
	if err := checkUploadSize(bytes); err != nil {
		return "", err
	}
	client, err := s.clientFor(ctx, key)
	if err != nil {
		return "", err
	}
	var options []func(*s3.PresignOptions)
	if minio, err := s.isMinIO(ctx, client); err != nil {
		return "", err
	} else if minio {
		options = append(options, s3.WithPresignClientFromClientOptions(forbidThoseHeaders))
	}
	link, err := s3client.Presigner(client, validFor).PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, ContentLength: &bytes}, options...)
	if err != nil {
		return "", err
	}
	return link.URL, nil
}
