package email

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/mail"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
)

// foldAt is RFC 2047's limit for a line with an encoded word.
const foldAt = 76

// field is a header. Its words are joined by spaces, and a line may end only there.
type field struct {
	name  string
	words []string
}

func (f field) writeTo(out *bytes.Buffer) {
	if len(f.words) == 0 {
		return
	}
	out.WriteString(f.name + ":")
	length := len(f.name) + 1
	for i, word := range f.words {
		// Some readers keep the space of a fold that comes before the first word.
		if i > 0 && length+1+len(word) > foldAt {
			out.WriteString("\r\n")
			length = 0
		}
		out.WriteString(" " + word)
		length += 1 + len(word)
	}
	out.WriteString("\r\n")
}

// splitWords keeps further white space at the start of the next word, so that no line is only that.
func splitWords(text string) (words []string) {
	space := ""
	for word := range strings.SplitSeq(strings.Trim(text, " \t"), " ") {
		if strings.Trim(word, "\t") == "" {
			space += word + " "
			continue
		}
		words, space = append(words, space+word), ""
	}
	return words
}

// textWords is for text without structure. mime's encoder would leave ASCII that looks encoded to be decoded.
func textWords(text string) (words []string) {
	if isASCII(text) && !strings.Contains(text, "=?") {
		return splitWords(text)
	}
	const bytesInAWord = 39
	for text != "" {
		end := min(len(text), bytesInAWord)
		for end < len(text) && end > 1 && !utf8.RuneStart(text[end]) {
			end--
		}
		words, text = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(text[:end]))+"?="), text[end:]
	}
	return words
}

// typeField never folds within a parameter. One that is not ASCII is written as RFC 2231 says.
func typeField(name, value string, parameters map[string]string) field {
	words := []string{value}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		words[len(words)-1] += ";"
		words = append(words, strings.TrimPrefix(mime.FormatMediaType("x", map[string]string{key: parameters[key]}), "x; "))
	}
	return field{name, words}
}

// structuredHeaders, and those that start with X-, are the ones that a job may add.
var structuredHeaders = map[string]func(value string) ([]string, error){
	"references": messageIDs, "in-reply-to": messageIDs, "list-id": listID,
	"list-unsubscribe": links, "list-subscribe": links, "list-help": links, "list-owner": links, "list-archive": links,
	"list-unsubscribe-post": plainASCII, "auto-submitted": plainASCII, "precedence": plainASCII, "importance": plainASCII,
	"feedback-id": plainASCII, "cfbl-address": plainASCII, "cfbl-feedback-id": plainASCII,
}

// wordsOf's errors read on from the header's name.
func wordsOf(name, value string) (words []string, err error) {
	parse, structured := structuredHeaders[strings.ToLower(name)]
	if value = strings.TrimSpace(value); !structured || value == "" {
		words = textWords(value)
	} else if words, err = parse(value); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(words, func(word string) bool { return len(word) > maxWordBytes }) {
		return nil, fmt.Errorf("has over %d bytes with no space, which a line of mail cannot hold", maxWordBytes)
	}
	return words, nil
}

func plainASCII(value string) ([]string, error) {
	if !isASCII(value) {
		return nil, errors.New("must be ASCII")
	}
	return splitWords(value), nil
}

// bracketed gives what a value has in angle brackets. One that has none is a bare list.
func bracketed(value string) (items []string) {
	if !strings.Contains(value, "<") {
		for _, item := range strings.Fields(value) {
			items = append(items, strings.TrimSuffix(item, ","))
		}
		return items
	}
	for _, rest := range strings.Split(value, "<")[1:] {
		item, _, _ := strings.Cut(rest, ">")
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func messageIDs(value string) (words []string, err error) {
	for _, id := range bracketed(value) {
		if id == "" || !isASCII(id) || strings.ContainsAny(id, " \t>") {
			return nil, errors.New("must be message ids in ASCII, such as <1042@example.com>")
		}
		words = append(words, "<"+id+">")
	}
	return words, nil
}

func links(value string) (words []string, err error) {
	for i, link := range bracketed(value) {
		if !strings.Contains(link, ":") {
			return nil, errors.New("must be links, such as <https://example.com/leave>, <mailto:leave@example.com>")
		}
		if i > 0 {
			words[i-1] += ","
		}
		words = append(words, "<"+outbound.Escape(link, `">`)+">")
	}
	return words, nil
}

// listID encodes only the list's name, which is written as a person's is.
func listID(value string) ([]string, error) {
	name, id := "", value
	if at := strings.LastIndex(value, "<"); at >= 0 {
		name, id = strings.TrimSpace(value[:at]), strings.TrimSuffix(value[at+1:], ">")
	}
	if id == "" || !isASCII(id) || strings.ContainsAny(id, " \t>") {
		return nil, errors.New("must end with an id in ASCII, as in News <news.example.com>")
	}
	if parsed, err := mail.ParseAddress(name + " <a@b>"); err == nil {
		name = parsed.Name
	}
	phrase := strings.TrimSuffix((&mail.Address{Name: name, Address: "a@b"}).String(), "<a@b>")
	return splitWords(phrase + "<" + id + ">"), nil
}
