package email

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"mime/quotedprintable"
	"slices"
	"strings"
)

const (
	sevenBit         = "7bit"
	eightBitEncoding = "8bit"
	base64Encoding   = "base64"
	quotedPrintable  = "quoted-printable"
	// maxLineBytes is SMTP's limit, without the line's end.
	maxLineBytes = 998
)

// part is a MIME entity. It has either content or children.
type part struct {
	mediaType, encoding string
	header              []field
	content             []byte
	children            []part
	boundary            string
}

func textPart(mediaType, text string) part {
	header := []field{typeField("Content-Type", mediaType, map[string]string{"charset": "utf-8"})}
	return part{mediaType: mediaType, encoding: quotedPrintable, header: header, content: []byte(text)}
}

// multipartOf gives a lone child as it is.
func multipartOf(subtype string, children []part) part {
	if len(children) == 1 {
		return children[0]
	}
	whole := part{mediaType: "multipart/" + subtype, encoding: sevenBit, children: children, boundary: rand.Text()}
	parameters := map[string]string{"boundary": whole.boundary}
	if subtype == "related" {
		parameters["type"] = children[0].mediaType
	}
	if slices.ContainsFunc(children, func(child part) bool { return child.encoding == eightBitEncoding }) {
		whole.encoding = eightBitEncoding
	}
	whole.header = []field{typeField("Content-Type", whole.mediaType, parameters)}
	return whole
}

// asItStands gives text with mail's line ends, and the encoding that it then has, or none if SMTP cannot carry it.
func asItStands(content []byte) (text []byte, encoding string) {
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n"), "\n")
	encoding = sevenBit
	for _, line := range lines {
		if len(line) > maxLineBytes || strings.ContainsAny(line, "\r\x00") {
			return nil, ""
		}
		if !isASCII(line) {
			encoding = eightBitEncoding
		}
	}
	return []byte(strings.Join(lines, "\r\n")), encoding
}

func (p part) writeTo(out *bytes.Buffer) {
	for _, f := range append(p.header, field{"Content-Transfer-Encoding", []string{p.encoding}}) {
		f.writeTo(out)
	}
	out.WriteString("\r\n")
	switch {
	case p.children != nil:
		for _, child := range p.children {
			out.WriteString("--" + p.boundary + "\r\n")
			child.writeTo(out)
			out.WriteString("\r\n")
		}
		out.WriteString("--" + p.boundary + "--\r\n")
	case p.encoding == quotedPrintable:
		text := quotedprintable.NewWriter(out)
		_, _ = text.Write(p.content) // A buffer takes all.
		_ = text.Close()
	case p.encoding == base64Encoding:
		const bytesInALine = 57
		for line := range slices.Chunk(p.content, bytesInALine) {
			out.WriteString(base64.StdEncoding.EncodeToString(line) + "\r\n")
		}
	default:
		out.Write(p.content)
	}
}
