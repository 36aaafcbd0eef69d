package batches

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluiceq/sluice/shared/job"
)

func readAll(file io.Reader) (count int, err error) {
	for l, err := range linesOf(file) {
		if err != nil {
			return count, err
		}
		count = l.position
	}
	return count, nil
}

func TestACutDownloadIsNotTakenForABadLine(t *testing.T) {
	count, err := readAll(io.MultiReader(strings.NewReader("{}\n{\"kind\":"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if _, blamesLine := errors.AsType[*LineError](err); count != 1 || !errors.Is(err, io.ErrUnexpectedEOF) || blamesLine {
		t.Errorf("%d lines, then %v", count, err)
	}
}

func TestAFileIsReadUpToItsLimits(t *testing.T) {
	most := strings.Repeat("{}\n", MaxLines)
	if count, err := readAll(strings.NewReader(most + "\n\n")); count != MaxLines || err != nil {
		t.Errorf("%d lines, then %v", count, err)
	}
	for text, want := range map[string]string{
		most + "\n{}": "line 100002: is past the limit of 100000 jobs in a batch: split the file",
		"{}\n" + strings.Repeat("x", maxLineBytes+1): "line 2: is longer than 4 MiB",
	} {
		if _, err := readAll(strings.NewReader(text)); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("\uFEFF{\"kind\":\"echo\",\"input\":1,\"delay\":\"1h\"}\r\n\n{\"custom_id\":\"a\",\"method\":\"POST\",\"url\":\"/v1/embeddings\",\"body\":{}}"))
	f.Add([]byte("\xff\xfe{\x00\n[]\n{\"body\":null}\n \n{} {}"))
	f.Fuzz(func(t *testing.T, file []byte) {
		split, positions := bytes.Split(file, []byte("\n")), 0
		for l, err := range linesOf(iotest.HalfReader(bytes.NewReader(file))) {
			if positions++; err != nil || l.position != positions || !bytes.Contains(split[l.number-1], l.text) {
				t.Fatalf("line %d, position %d, is %q: %v", l.number, l.position, l.text, err)
			}
			split[l.number-1] = nil
			_, err := parseLine(l.text)
			if _, isFault := errors.AsType[*job.FieldError](err); err != nil && !isFault || err == nil && !json.Valid(l.text) {
				t.Fatalf("%q gives %v", l.text, err)
			}
		}
		for _, passedOver := range split {
			if len(bytes.TrimSpace(bytes.TrimPrefix(passedOver, []byte("\uFEFF")))) > 0 {
				t.Fatalf("the line %q was lost", passedOver)
			}
		}
	})
}
