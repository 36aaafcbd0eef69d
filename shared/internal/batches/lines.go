package batches

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// Limits of a batch.
const (
	MaxLines     = 100_000
	MaxFileBytes = 1 << 30
	maxLineBytes = submit.MaxInputBytes
)

// line is a line of a file that is not blank.
type line struct {
	// number counts blank lines too, as an editor does. position does not.
	number, position int
	// text is valid until the next line is read.
	text []byte
}

// LineError is the fault that rejects a batch.
type LineError struct {
	// Line counts from 1, blank lines included.
	Line int
	// Cause is a *job.FieldError, a *submit.Forbidden or a *queue.Refusal.
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }
func (e *LineError) Unwrap() error { return e.Cause }

// linesOf yields the lines of a file. Its errors are a *LineError or the reader's own.
func linesOf(file io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		reader := bufio.NewReaderSize(file, 64<<10)
		var current line
		var text []byte
		for err := error(nil); err == nil; {
			current.number++
			text, err = readLine(reader, text[:0])
			if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a cut download.
				if _, isFault := errors.AsType[*job.FieldError](err); isFault {
					err = &LineError{current.number, err}
				}
				yield(line{}, err)
				return
			}
			// Files that were joined with cat have a byte order mark on later lines too.
			if current.text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(current.text) == 0 {
				continue
			}
			if current.position++; current.position > MaxLines {
				yield(line{}, &LineError{current.number, job.Invalid("", "is past the limit of %d jobs in a batch: split the file", MaxLines)})
				return
			}
			if !yield(current, nil) {
				return
			}
		}
	}
}

// readLine appends the next line to text. bufio.Scanner would pass off the half
// line before a read error as a last line, and so as the file's own fault.
func readLine(reader *bufio.Reader, text []byte) ([]byte, error) {
	for {
		piece, err := reader.ReadSlice('\n')
		if text = append(text, piece...); len(text) > maxLineBytes {
			return nil, job.Invalid("", "is longer than %d MiB", maxLineBytes>>20)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
}
