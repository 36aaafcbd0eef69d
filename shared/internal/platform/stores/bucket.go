package stores

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/s3client"
)

// lastingCodes are those of S3's errors that no wait mends. MinIO cannot hold both a and a/b.
var lastingCodes = []string{
	"AccessDenied", "AllAccessDisabled", "NoSuchBucket", "InvalidBucketName", "PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidAccessKeyId",
	"SignatureDoesNotMatch", "InvalidRequest", "InvalidArgument", "InvalidObjectState", "KeyTooLongError", "EntityTooLarge",
	"XMinioInvalidObjectName", "XMinioObjectExistsAsDirectory", "XMinioParentIsObject",
}

type bucket struct {
	name   string
	client s3client.Lazy
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func markLasting(err error) error {
	if code := codeOf(err); slices.Contains(lastingCodes, code) {
		return &Refusal{Reason: code, Err: err}
	}
	return err
}

func (b *bucket) put(ctx context.Context, key string, object Object) error {
	client, err := b.client.Get(ctx)
	if err != nil {
		return err
	}
	request := &s3.PutObjectInput{Bucket: &b.name, Key: &key, Body: object.Content, ContentLength: &object.Bytes, ContentType: &object.ContentType}
	if object.CacheControl != "" {
		request.CacheControl = &object.CacheControl
	}
	_, err = client.PutObject(ctx, request, readingOnce)
	return markLasting(err)
}

// readingOnce is for content that cannot be rewound, to send it again or to sign it. Over TLS, the SDK signs none.
func readingOnce(o *s3.Options) {
	o.Retryer = aws.NopRetryer{}
	if o.BaseEndpoint != nil {
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
	}
}

func (b *bucket) open(ctx context.Context, key string) (io.ReadCloser, blob.Info, error) {
	client, err := b.client.Get(ctx)
	if err != nil {
		return nil, blob.Info{}, err
	}
	object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	// To a role that may not list the bucket, S3 does not admit that a key is missing.
	if code := codeOf(err); code == "NoSuchKey" || code == "AccessDenied" {
		return nil, blob.Info{}, blob.ErrNotFound
	}
	if err != nil {
		return nil, blob.Info{}, markLasting(err)
	}
	return object.Body, blob.InfoOf(object.ContentType, object.ContentLength), nil
}

func (b *bucket) link(ctx context.Context, key string, validFor time.Duration) (string, error) {
	client, err := b.client.Get(ctx)
	if err != nil {
		return "", err
	}
	link, err := s3client.Presigner(client, validFor).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	if err != nil {
		return "", err
	}
	return link.URL, nil
}
