package email

import (
	"bytes"
	"cmp"
	"context"
	"mime"
	"net/http"
	"path"

	gomail "github.com/wneessen/go-mail"

	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/job"
)

// maxAttachmentBytes is for all of a message's files. A worker holds many
// messages in memory at once.
const maxAttachmentBytes = 10 << 20

func compose(ctx context.Context, run job.Run, in input, p people) (message, error) {
	// The id is the same in every attempt, so that a mailbox can drop a repeat.
	m := message{people: p, id: run.ID() + "@" + domainOf(p.from.Address)}
	msg := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	msg.SetMessageIDWithValue(m.id)
	msg.FromMailAddress(p.from)
	msg.ToMailAddress(p.to...)
	msg.CcMailAddress(p.cc...)
	msg.ReplyToMailAddress(p.replyTo...)
	msg.Subject(in.Subject)
	for name, value := range in.Headers {
		msg.SetGenHeader(gomail.Header(name), value)
	}
	if in.Text != "" {
		msg.AddAlternativeString(gomail.TypeTextPlain, in.Text)
	}
	if in.HTML != "" {
		msg.AddAlternativeString(gomail.TypeTextHTML, in.HTML)
	}
	if err := attach(ctx, run, msg, in); err != nil {
		return message{}, err
	}
	var raw bytes.Buffer
	_, err := msg.WriteTo(&raw)
	m.raw = raw.Bytes()
	return m, err
}

func attach(ctx context.Context, run job.Run, msg *gomail.Msg, in input) error {
	contents, err := source.ReadAll(ctx, run, sources(in), maxAttachmentBytes)
	if err != nil {
		return err
	}
	for i, a := range in.Attachments {
		content := contents[i]
		add := msg.AttachReadSeeker
		if a.Inline {
			add = msg.EmbedReadSeeker
		}
		add(a.Filename, bytes.NewReader(content), gomail.WithFileContentType(gomail.ContentType(contentTypeOf(a, content))))
	}
	return nil
}

// contentTypeOf also looks at the content, since Lambda has no table of extensions beyond Go's own.
func contentTypeOf(a attachment, content []byte) string {
	return cmp.Or(a.ContentType, mime.TypeByExtension(path.Ext(a.Filename)), http.DetectContentType(content))
}
