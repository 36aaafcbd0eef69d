// Package awsconfig loads the AWS SDK's settings once for the whole process,
// so that every client shares one credentials cache.
package awsconfig

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

var (
	mu     sync.Mutex
	loaded *aws.Config
)

// Load returns the settings, reading them on first use. A failure is not
// remembered: it may be that of one caller's context.
func Load(ctx context.Context) (aws.Config, error) {
	mu.Lock()
	defer mu.Unlock()
	if loaded == nil {
		cfg, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return aws.Config{}, fmt.Errorf("load the AWS settings: %w", err)
		}
		loaded = &cfg
	}
	return *loaded, nil
}
