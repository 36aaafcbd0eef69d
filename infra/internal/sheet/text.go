package sheet

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// codePages are the names that Windows has for encodings which the web knows by others.
var codePages = map[string]string{"cp949": "windows-949", "cp932": "shift_jis", "cp936": "gbk", "cp950": "big5", "cp874": "windows-874"}

// decoded is a text file's content as UTF-8.
type decoded struct {
	file *Scratch
	name string
	encoding.Encoding
}

func decode(file *Scratch, name string) (decoded, error) {
	name = strings.ToLower(cmp.Or(name, "utf-8"))
	named, err := htmlindex.Get(cmp.Or(codePages[name], name))
	if err != nil {
		return decoded{}, fmt.Errorf("--encoding %s is not known: give one such as cp949, cp1252, shift_jis, gbk or utf-16le", name)
	}
	if named == unicode.UTF8 {
		named = encoding.Nop // Its decoder would hide bad bytes.
	}
	return decoded{file, name, named}, nil
}

// open obeys a byte order mark, which lets a run with --encoding read what it has written.
func (d decoded) open() io.Reader {
	return transform.NewReader(d.file.FromStart(), unicode.BOMOverride(d.NewDecoder()))
}

// check refuses text that the encoding has not explained.
func (d decoded) check(row int, text string) error {
	switch {
	case d.Encoding != encoding.Nop && strings.ContainsRune(text, utf8.RuneError):
		return fmt.Errorf("row %d is not %s: give another --encoding, or none for UTF-8", row, d.name)
	case !utf8.ValidString(text), row == 1 && strings.ContainsRune(text, 0):
		return fmt.Errorf("row %d is not UTF-8: name the file's encoding, as in --encoding cp949 or --encoding cp1252", row)
	}
	return nil
}
