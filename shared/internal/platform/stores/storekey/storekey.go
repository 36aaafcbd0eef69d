// Package storekey says what an object in a store may be called.
package storekey

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxBytes and MaxPrefixBytes together stay within S3's 1,024.
	MaxBytes, MaxPrefixBytes = 800, 200
	// maxNameBytes is a file system's.
	maxNameBytes = 255
)

// Check accepts what a bucket, a folder and a URL all read as one path that only leads down.
// Its errors read on from a field's name.
func Check(key string) error {
	switch {
	case key == "" || len(key) > MaxBytes:
		return fmt.Errorf("must be 1 to %d bytes long", MaxBytes)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) || strings.Contains(key, `\`):
		return errors.New("must be text with no control character or backslash")
	}
	for name := range strings.SplitSeq(key, "/") {
		if name == "" || name[0] == '.' || len(name) > maxNameBytes {
			return fmt.Errorf("must be names with one slash between them, such as 1042/large.webp: each of 1 to %d bytes, and none that starts with a dot", maxNameBytes)
		}
	}
	return nil
}
