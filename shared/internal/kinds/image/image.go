// Package image holds the kinds image.thumbnail and image.compose.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/kinds/image/picture"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxImageBytes = 64 << 20
	maxAttempts   = 4
)

var backoff = handler.Linear(300*time.Millisecond, 5*time.Second)

type output struct {
	job.File
	Width  int `json:"width"`
	Height int `json:"height"`
}

func read(ctx context.Context, run job.Run, source string, maxBytes int64) ([]byte, error) {
	content, err := run.Open(ctx, source, maxBytes)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func openPicture(ctx context.Context, run job.Run, source string) (*picture.Picture, error) {
	file, err := read(ctx, run, source, maxImageBytes)
	if err != nil {
		return nil, err
	}
	return picture.Open(file)
}

// blame puts the field's name in an error's message, and keeps its code and verdict.
func blame(field string, err error) error {
	if cause, ok := errors.AsType[*job.Error](err); ok {
		named := job.Errorf(cause.Code, "%s: %s", field, cause.Message)
		if verdict, ok := errors.AsType[*handler.Verdict](err); ok {
			same := *verdict
			same.Err = named
			return &same
		}
		return named
	}
	return fmt.Errorf("%s: %w", field, err)
}

// choice is a field with a few values, which /openapi.json lists too.
type choice interface {
	~string
	Choices() []string
}

// checkChoice allows none.
func checkChoice[C choice](field string, chosen C) error {
	if chosen != "" && !slices.Contains(chosen.Choices(), string(chosen)) {
		return job.Invalid(field, "must be one of %s", strings.Join(chosen.Choices(), ", "))
	}
	return nil
}
