package batches

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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
	if _, err := readAll(strings.NewReader(most + "\n{}")); fmt.Sprint(err) != "line 100002: is past the limit of 100000 jobs in a batch: split the file" {
		t.Errorf("got %v", err)
	}
	var faults []string
	for l, err := range linesOf(strings.NewReader(strings.Repeat("x", 3*maxLineBytes) + "\n" + strings.Repeat(" ", 2*maxLineBytes) + "x\n{}")) {
		if err == nil {
			_, err = parseLine(l)
		}
		if faults = append(faults, fmt.Sprint(err)); len(l.text) > 2*maxLineBytes {
			t.Errorf("%d bytes were held", len(l.text))
		}
	}
	if got := strings.Join(faults, "|"); got != "is longer than 4 MiB|is longer than 4 MiB|<nil>" {
		t.Errorf("got %s", got)
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("\uFEFF{\"kind\":\"echo\",\"input\":1,\"delay\":\"1h\"}\r\n\n{\"custom_id\":\"a\",\"method\":\"POST\",\"url\":\"/v1/embeddings\",\"body\":{}}"))
	f.Add([]byte("\xff\xfe{\x00\n[]\n{\"body\":null}\n \n{} {}"))
	f.Fuzz(func(t *testing.T, file []byte) {
		split, positions := bytes.Split(file, []byte("\n")), 0
		for l, err := range linesOf(iotest.HalfReader(bytes.NewReader(file))) {
			if _, ofFile := errors.AsType[*LineError](err); ofFile && positions == 0 {
				return
			}
			if positions++; err != nil || l.position != positions || !bytes.Contains(split[l.number-1], l.text) {
				t.Fatalf("line %d, position %d, is %q: %v", l.number, l.position, l.text, err)
			}
			split[l.number-1] = nil
			_, err := parseLine(l)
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
