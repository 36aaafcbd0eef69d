package email

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

type fields = map[string]any

// letter is a valid input with some fields changed.
func letter(changes fields) string {
	in := fields{"to": "zoe@example.org", "subject": "Hello", "text": "Hello"}
	maps.Copy(in, changes)
	text, _ := json.Marshal(in)
	return string(text)
}

const receipt, literal = "%PDF-\x00\xff\r\n.\r\n", "literal:"

func send(ctx context.Context, cfg config.Email, input string) (string, error) {
	run := &jobtest.Run{Files: map[string][]byte{"sluice://files/01KD3W5M2N": []byte(receipt), "big": make([]byte, maxAttachmentBytes/2+1)}}
	var in struct{ Attachments []attachment }
	_ = json.Unmarshal([]byte(input), &in)
	for _, a := range in.Attachments {
		if content, is := strings.CutPrefix(a.Source, literal); is {
			run.Files[a.Source] = []byte(content)
		}
	}
	result, err := New(cfg, new(secret.Resolver)).Untyped().Run(ctx, run, []byte(input))
	return string(result), err
}

// read gives a message's headers as a mail program shows them, and its parts as "type name cid: content".
func read(raw []byte) (headers map[string]string, parts []string) {
	message := kit.Must(mail.ReadMessage(bytes.NewReader(raw)))
	headers = map[string]string{}
	for name, values := range message.Header {
		headers[name] = kit.Must(new(mime.WordDecoder).DecodeHeader(strings.Join(values, "|")))
	}
	return headers, partsOf(textproto.MIMEHeader(message.Header), message.Body)
}

func partsOf(header textproto.MIMEHeader, body io.Reader) (parts []string) {
	mediaType, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if !strings.HasPrefix(mediaType, "multipart/") {
		if header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, body)
		}
		return []string{fmt.Sprintf("%s: %s", strings.TrimSpace(mediaType+" "+parameters["name"]+" "+header.Get("Content-Id")), kit.Must(io.ReadAll(body)))}
	}
	for reader := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			return parts
		}
		parts = append(parts, partsOf(part.Header, part)...)
	}
}

func TestDocumentedExampleArrivesIntact(t *testing.T) {
	t.Parallel()
	server := &mailServer{}
	cfg, example := server.start(t), kit.ExampleInput(t, "reference/kinds-messaging.md", "email.send")
	if got := New(cfg, nil).Untyped().Sources(example); len(got) != 1 || got[0].Field != "attachments[0].source" {
		t.Errorf("the sources are %v", got)
	}
	result, err := send(t.Context(), cfg, string(example))
	testkind.Want(t, err, "done")
	got := server.received(t, 1)[0]
	headers, parts := read(got.raw)
	id := "<" + jobtest.JobID + "@example.com>"
	for name, want := range map[string]string{"From": "가게 <orders@example.com>", "To": "Zoë <zoe@example.org>", "Subject": "주문 1042 영수증", "Message-Id": id} {
		if headers[name] != want {
			t.Errorf("%s is %q", name, headers[name])
		}
	}
	if want := []string{
		"text/plain: Thank you. Your receipt is attached.",
		"text/html: <p>Thank you. Your receipt is <b>attached</b>.</p>",
		"application/pdf 영수증.pdf: " + receipt,
	}; !slices.Equal(parts, want) {
		t.Errorf("the parts are %q", parts)
	}
	if result != `{"message_id":"`+id+`"}` || got.from != "orders@example.com" || !isASCII(string(got.raw)) {
		t.Errorf("got %s, from %s:\n%s", result, got.from, got.raw)
	}
}

func TestBccIsDeliveredButNotShown(t *testing.T) {
	t.Parallel()
	server := &mailServer{}
	_, err := send(t.Context(), server.start(t), letter(fields{
		"from": "Anyone@Mail.Example.com", "cc": []string{`"Lee, J" <lee@example.org>`, "zoe@example.org"}, "bcc": "hush@example.org",
		"reply_to": "help@example.com", "headers": fields{"List-Unsubscribe": "<https://example.com/u>"},
	}))
	testkind.Want(t, err, "done")
	got := server.received(t, 1)[0]
	headers, _ := read(got.raw)
	if fmt.Sprint(got.to) != "[zoe@example.org lee@example.org hush@example.org]" || bytes.Contains(got.raw, []byte("hush")) ||
		headers["Cc"] != `"Lee, J" <lee@example.org>, <zoe@example.org>` || headers["Reply-To"] != "<help@example.com>" ||
		headers["List-Unsubscribe"] != "<https://example.com/u>" {
		t.Errorf("to %v:\n%s", got.to, got.raw)
	}
}

func TestLongestAllowedTextKeepsItsMeaningAndSMTPsLineLimit(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{strings.Repeat("x", maxHeaderBytes), strings.Repeat("한", maxHeaderBytes/3)} {
		server, name, line := &mailServer{}, strings.Repeat("한", maxFilenameBytes/3), strings.Repeat("가", 2000)
		_, err := send(t.Context(), server.start(t), letter(fields{
			"subject": subject, "text": "", "html": line + "\r\n.\r\nend",
			"attachments": []fields{
				{"source": "sluice://files/01KD3W5M2N", "filename": name, "content_type": "a/" + strings.Repeat("b", maxTypeBytes-2)},
				{"source": "sluice://files/01KD3W5M2N", "filename": "logo.png", "inline": true},
			},
		}))
		testkind.Want(t, err, "done")
		raw := server.received(t, 1)[0].raw
		headers, parts := read(raw)
		if strings.TrimSpace(headers["Subject"]) != subject || len(parts) != 3 || parts[0] != "text/html: "+line+"\r\n.\r\nend" ||
			parts[1] != "image/png logo.png <logo.png>: "+receipt || !strings.Contains(parts[2], name) {
			t.Errorf("got %q, %q", headers, parts)
		}
		for line := range bytes.Lines(raw) {
			if len(line) > 1000 {
				t.Errorf("a line has %d bytes", len(line))
			}
		}
	}
}

func TestBadInputIsRefusedAtSubmit(t *testing.T) {
	t.Parallel()
	kind := New(config.Email{Senders: []string{"orders@example.com", "@mail.example.com"}}, nil)
	const extra = "\r\nBcc: more@example.org"
	file := func(changes fields) fields {
		attachment := fields{"source": "data:,", "filename": "a.txt"}
		maps.Copy(attachment, changes)
		return fields{"attachments": []fields{attachment}}
	}
	for field, cases := range map[string][]fields{
		"from": {
			{"from": "other@example.com"}, {"from": "a@notmail.example.com"}, {"from": `"orders@example.com" <a@example.org>`},
			{"from": "orders@example.com, a@example.org"}, {"from": "orders@example.com" + extra},
		},
		"to": {
			{"to": nil}, {"to": 7}, {"to": "zoe"}, {"to": "a@example.org, b@example.org"}, {"to": "a@example.org" + extra},
			{"to": "=?utf-8?q?a=0D=0Ab?= <a@example.org>"}, {"to": "조@example.org"}, {"to": `"a> b"@example.org`},
			{"cc": slices.Repeat([]string{"a@example.org"}, maxRecipients)},
		},
		"bcc[1]":                      {{"bcc": []string{"a@example.org", ""}}},
		"reply_to":                    {{"reply_to": "a@example.org" + extra}},
		"subject":                     {{"subject": " "}, {"subject": "a" + extra}, {"subject": strings.Repeat("x", maxHeaderBytes+1)}},
		"text":                        {{"text": ""}},
		"headers":                     {{"headers": fields{"From": "a"}}, {"headers": fields{"X-SES-SOURCE-ARN": "a"}}, {"headers": fields{"X-A" + extra: "a"}}},
		"headers.X-A":                 {{"headers": fields{"X-A": "a" + extra}}},
		"headers.References":          {{"headers": fields{"References": "<한@example.com>"}}, {"headers": fields{"References": strings.Repeat("<a@b> ", maxThreadBytes/5)}}, {"headers": fields{"References": strings.Repeat("a", 2000)}}},
		"headers.List-Id":             {{"headers": fields{"List-Id": "소식"}}},
		"headers.List-Unsubscribe":    {{"headers": fields{"List-Unsubscribe": "leave"}}},
		"attachments[0].source":       {file(fields{"source": ""})},
		"attachments[0].filename":     {file(fields{"filename": ""}), file(fields{"filename": "a" + extra}), file(fields{"filename": "a b", "inline": true})},
		"attachments[0].content_type": {file(fields{"content_type": "text/plain" + extra}), file(fields{"content_type": "pdf"})},
	} {
		for _, changes := range cases {
			testkind.WantInvalid(t, kind, letter(changes), field)
		}
	}
	if refusal := testkind.WantInvalid(t, New(config.Email{}, nil), letter(nil), "from"); !strings.Contains(refusal, "email.senders") {
		t.Errorf("%v does not name the configuration's key", refusal)
	}
}

func TestMissingOrOversizedAttachmentSendsNothing(t *testing.T) {
	t.Parallel()
	server := &mailServer{}
	cfg := server.start(t)
	for second, outcome := range map[string]string{"big": "source_too_large permanent", "absent": "source_not_found permanent"} {
		_, err := send(t.Context(), cfg, letter(fields{"attachments": []fields{{"source": "big", "filename": "a"}, {"source": second, "filename": "b"}}}))
		testkind.Want(t, err, outcome)
	}
	server.received(t, 0)
}
