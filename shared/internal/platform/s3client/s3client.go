// Package s3client connects to S3 or, with AWS_ENDPOINT_URL_S3 set, to MinIO and other compatible servers.
package s3client

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
)

// maxLink is the longest life that S3 accepts in a signature.
const maxLink = 7 * 24 * time.Hour

// Lazy makes its client on first use.
type Lazy struct {
	// Region is empty for the process's own.
	Region string

	mu     sync.Mutex
	client *s3.Client
}

// Get gives the client.
func (l *Lazy) Get(ctx context.Context) (*s3.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client != nil {
		return l.client, nil
	}
	cfg, err := awsconfig.Load(ctx)
	if err != nil {
		return nil, err
	}
	l.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		// What a browser uploads has no checksum, which is not worth a log line.
		o.DisableLogOutputChecksumValidationSkipped = true
		if o.Region = cmp.Or(l.Region, o.Region); o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.Region = cmp.Or(o.Region, "us-east-1")
			withoutChecksums(o)
		}
	})
	return l.client, nil
}

func withoutChecksums(o *s3.Options) {
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
}

// Presigner signs links that a plain HTTP client can use: with no checksum headers.
func Presigner(client *s3.Client, validFor time.Duration) *s3.PresignClient {
	return s3.NewPresignClient(client,
		s3.WithPresignExpires(min(max(validFor, time.Second), maxLink)),
		s3.WithPresignClientFromClientOptions(withoutChecksums))
}
