package store

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Format is the version of what this release stores. The namespace's meta hash has it
// as its field format. While a migration rewrites the data, that is "from_" and the old one.
const Format = 2

// refusedFormat is a script's answer to any other value of that field.
var refusedFormat = regexp.MustCompile(`^(?:ERR )?FORMAT (\w+)`)

func formatError(stored string) error {
	version, err := strconv.Atoi(strings.TrimPrefix(stored, "from_"))
	switch {
	case stored == "none":
		return ErrUnavailable // Redis has just lost its data again.
	case stored == strconv.Itoa(Format):
		return nil
	case err == nil && version < Format:
		return ErrMigrating
	}
	return ErrNewerFormat
}

// CheckFormat gives ErrMigrating or ErrNewerFormat unless the namespace is new or has this release's format.
func (r *Redis) CheckFormat(ctx context.Context) error {
	stored, err := Command(ctx, r, func(ctx context.Context) (string, error) {
		return r.Client.HGet(ctx, r.Prefix+"meta", "format").Result()
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return formatError(stored)
}
