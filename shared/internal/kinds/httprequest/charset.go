package httprequest

import (
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// charsetOf gives nil unless a Content-Type states text in a known charset other than UTF-8.
// Some servers add a charset to every type, pictures included.
func charsetOf(contentType string) encoding.Encoding {
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	isText := strings.HasPrefix(mediaType, "text/") || slices.ContainsFunc([]string{"json", "xml", "javascript", "csv", "x-www-form-urlencoded"},
		func(ending string) bool { return strings.HasSuffix(mediaType, ending) })
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil || !isText || charset == unicode.UTF8 {
		return nil
	}
	return charset
}

// asText reports false for a body that is not text in its charset, or that would lose something as such.
// body has been redacted, but a secret that is spelled in the charset shows only once that is decoded.
func asText(body, contentType string, hidden secrets) (text string, whole bool) {
	charset := charsetOf(contentType)
	if charset == nil {
		return body, utf8.ValidString(body)
	}
	decoded, err := charset.NewDecoder().String(body)
	return hidden.redact(decoded), err == nil && !strings.ContainsRune(decoded, utf8.RuneError)
}

// inCharset gives text as the bytes that its Content-Type promises.
func inCharset(text, contentType string) ([]byte, error) {
	if charset := charsetOf(contentType); charset != nil {
		return charset.NewEncoder().Bytes([]byte(text))
	}
	return []byte(text), nil
}
