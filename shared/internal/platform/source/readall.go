package source

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluiceq/sluice/shared/job"
)

// ReadAll reads a job's sources into memory, within one limit for them all.
func ReadAll(ctx context.Context, run job.Run, sources []job.Source, maxBytes int64) ([][]byte, error) {
	contents, room := make([][]byte, len(sources)), maxBytes
	for i, source := range sources {
		content, err := readOne(ctx, run, source.URL, room)
		if failure, ok := errors.AsType[*job.Error](err); ok && failure.Code == "source_too_large" {
			return nil, job.Permanent(job.Errorf(failure.Code, "%s: the job's files are over %d bytes in all", source.Field, maxBytes))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.Field, err)
		}
		contents[i], room = content, room-int64(len(content))
	}
	return contents, nil
}

func readOne(ctx context.Context, run job.Run, source string, maxBytes int64) ([]byte, error) {
	content, err := run.Open(ctx, source, maxBytes)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
