package email

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"mime"
	"net/http"
	"net/mail"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/job"
)

// maxAttachmentBytes is for all of a message's files. A worker holds many
// messages in memory at once.
const maxAttachmentBytes = 10 << 20

// message is ready to send.
type message struct {
	people
	id string
	input
	// files are the attachments' contents.
	files [][]byte
}

func compose(ctx context.Context, run job.Run, in input, p people) (message, error) {
	files, err := source.ReadAll(ctx, run, sources(in), maxAttachmentBytes)
	// The id is the same in every attempt, so that a mailbox can drop a repeat.
	return message{p, "<" + run.ID() + "@" + domainOf(p.from.Address) + ">", in, files}, err
}

// raw is all ASCII unless eightBit allows otherwise.
func (m message) raw(eightBit bool) []byte {
	var texts, inline, attached []part
	if m.Text != "" {
		texts = append(texts, textPart("text/plain", m.Text))
	}
	if m.HTML != "" {
		texts = append(texts, textPart("text/html", m.HTML))
	}
	for i, a := range m.Attachments {
		if file := filePart(a, m.files[i], eightBit); a.Inline {
			inline = append(inline, file)
		} else {
			attached = append(attached, file)
		}
	}
	shown := multipartOf("related", append([]part{multipartOf("alternative", texts)}, inline...))
	whole := multipartOf("mixed", append([]part{shown}, attached...))
	whole.header = append(m.header(), whole.header...)
	var raw bytes.Buffer
	whole.writeTo(&raw)
	return raw.Bytes()
}

func (m message) header() []field {
	header := []field{
		{"Date", []string{time.Now().Format(time.RFC1123Z)}}, {"Message-ID", []string{m.id}}, {"MIME-Version", []string{"1.0"}},
		addressField("From", m.from), addressField("To", m.to...), addressField("Cc", m.cc...), addressField("Reply-To", m.replyTo...),
		{"Subject", textWords(m.Subject)},
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		words, _ := wordsOf(name, m.Headers[name]) // validated
		header = append(header, field{name, words})
	}
	return header
}

func addressField(name string, addresses ...*mail.Address) field {
	var list []string
	for _, address := range addresses {
		list = append(list, address.String())
	}
	return field{name, splitWords(strings.Join(list, ", "))}
}

func filePart(a attachment, content []byte, eightBit bool) part {
	// macOS hands over Korean as separate jamo, which Windows shows so.
	name := strings.NewReplacer("/", "_", `\`, "_").Replace(norm.NFC.String(a.Filename))
	mediaType, parameters, _ := mime.ParseMediaType(contentTypeOf(a, content))
	if a.ContentType == "" && !utf8.Valid(content) {
		delete(parameters, "charset")
	}
	file := part{mediaType: mediaType, encoding: base64Encoding, content: content}
	// RFC 2046 allows a message no encoding. One that cannot go as it stands goes as a plain file.
	if strings.HasPrefix(mediaType, "message/") {
		if text, encoding := asItStands(content); encoding == sevenBit || encoding == eightBitEncoding && eightBit {
			file.encoding, file.content = encoding, text
		} else {
			file.mediaType = "application/octet-stream"
		}
	}
	parameters["name"] = name
	disposition := "attachment"
	if a.Inline {
		disposition, file.header = "inline", []field{{"Content-ID", []string{"<" + a.Filename + ">"}}}
	}
	file.header = append(file.header,
		typeField("Content-Type", file.mediaType, parameters), typeField("Content-Disposition", disposition, map[string]string{"filename": name}))
	return file
}

// contentTypeOf also looks at the content, since Lambda has no table of extensions beyond Go's own.
func contentTypeOf(a attachment, content []byte) string {
	extension := strings.ToLower(path.Ext(a.Filename))
	if a.ContentType == "" && extension == ".eml" {
		return "message/rfc822"
	}
	return cmp.Or(a.ContentType, mime.TypeByExtension(extension), http.DetectContentType(content))
}
