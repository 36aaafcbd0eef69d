package batches

import (
	"bufio"
	"bytes"
	"errors"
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
	// tooLong says that text is only its start.
	tooLong bool
}

// linesOf yields the lines of a file. Its errors are a *LineError or the reader's own.
func linesOf(file io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		reader := bufio.NewReaderSize(file, 64<<10)
		var current line
		var text []byte
		for err := error(nil); err == nil; {
			current.number++
			text, err = readLine(reader, text[:0])
			current.tooLong = len(text) > maxLineBytes
			if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a cut download.
				yield(line{}, err)
				return
			}
			// Files that were joined with cat have a byte order mark on later lines too.
			if current.text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(current.text) == 0 && !current.tooLong {
				continue
			}
			if current.position++; current.position > MaxLines {
				yield(line{}, &LineError{current.number, job.Invalid("", "is past the limit of %d jobs in a batch: split the file", MaxLines)})
				return
			}
			if fault := faultOfFile(current); fault != nil {
				yield(line{}, &LineError{current.number, fault})
				return
			}
			if !yield(current, nil) {
				return
			}
		}
	}
}

// faultOfFile is for a line which shows that the file is no JSON Lines. Its other lines would only repeat that.
func faultOfFile(l line) error {
	switch begins := func(start string) bool { return bytes.HasPrefix(l.text, []byte(start)) }; {
	case l.position > 1:
		return nil
	case begins("\xFF\xFE") || begins("\xFE\xFF"):
		return job.Invalid("", "is UTF-16: save the file as UTF-8")
	case string(l.text) == "[" || begins("[{"):
		return errNoObject
	case bytes.Contains(l.text, []byte("}\r{")):
		return errOnlyCR
	}
	return nil
}

// readLine appends the next line to text, but little past the limit. bufio.Scanner would pass off the half
// line before a read error as a last line, and so as the file's own fault.
func readLine(reader *bufio.Reader, text []byte) ([]byte, error) {
	for {
		piece, err := reader.ReadSlice('\n')
		if len(text) <= maxLineBytes {
			text = append(text, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
}
