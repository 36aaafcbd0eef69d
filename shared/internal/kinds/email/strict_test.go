package email

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

// readStrictly gives the headers, and the structure under "parts", as Python's email package sees them. Any defect fails the test.
func readStrictly(t *testing.T, raw []byte) map[string]string {
	t.Helper()
	command := exec.Command(kit.Needs(t, "python3", "python3"), "testdata/strict.py")
	command.Stdin = bytes.NewReader(raw)
	said, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%s", said, raw)
	}
	return kit.Decode[map[string]string](t, said)
}

func sent(t *testing.T, server *mailServer, changes fields) []byte {
	t.Helper()
	_, err := send(t.Context(), server.start(t), letter(changes))
	testkind.Want(t, err, "done")
	return server.received(t, 1)[0].raw
}

// attached has its content as its source's name, which send knows.
func attached(name, content string) fields {
	return fields{"source": literal + content, "filename": name}
}

func TestHeadersKeepTheirStructure(t *testing.T) {
	t.Parallel()
	var thread []string
	for i := range 30 {
		thread = append(thread, fmt.Sprintf("<01KD3W5M2N01KD3W5M2N01KD%02d@mail.example.com>", i))
	}
	subject := "=?utf-8?q?not_encoded?=  " + strings.Repeat("긴 제목 ", 30) + "끝"
	raw := sent(t, &mailServer{}, fields{
		"from": `"가게, 본점" <orders@example.com>`, "to": []string{`"Lee, J" <lee@example.org>`, "Zoë <zoe@example.org>"}, "subject": subject,
		"headers": fields{
			"References": strings.Join(thread, ""), "In-Reply-To": "1042@example.com", "List-Id": "가게 소식 <news.example.com>",
			"List-Unsubscribe": "<https://example.com/해지?to=a b>,<mailto:leave@example.com>", "X-Note": "a  b " + strings.Repeat("word ", 40) + "end",
		},
	})
	got := readStrictly(t, raw)
	for name, want := range map[string]string{
		"from": `"가게, 본점" <orders@example.com>`, "to": `"Lee, J" <lee@example.org>, Zoë <zoe@example.org>`, "subject": subject,
		"references": strings.Join(thread, " "), "in-reply-to": "<1042@example.com>", "list-id": "가게 소식 <news.example.com>",
		"list-unsubscribe": "<https://example.com/%ED%95%B4%EC%A7%80?to=a%20b>, <mailto:leave@example.com>",
		"x-note":           "a  b " + strings.Repeat("word ", 40) + "end", "parts": "text/plain Hello",
	} {
		if got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	// A reader that wants the id or the link does not decode first.
	if !bytes.Contains(raw, []byte(" <news.example.com>\r\n")) || !isASCII(string(raw)) || got["date"] == "" {
		t.Errorf("the mail is\n%s", raw)
	}
	for line := range bytes.Lines(raw) {
		if len(line) > 78+2 {
			t.Errorf("a line is not folded: %s", line)
		}
	}
}

func TestReadersOpenEveryAttachment(t *testing.T) {
	t.Parallel()
	const plain, korean = "Subject: First\n\n.\nText\n", "Subject: Second\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n안녕\n"
	logo := attached("logo.png", "-PNG")
	logo["inline"] = true
	raw := sent(t, &mailServer{}, fields{"html": "<b>Hello</b>", "attachments": []fields{
		attached("\u110b\u1167\u11bc수증.pdf", "%PDF-"), attached(`a "b"; c/d.pdf`, "%PDF-"), logo,
		attached("first.eml", plain), attached("둘.EML", korean), attached("long.eml", "Subject: Third\n\n"+strings.Repeat("x", 999)),
	}})
	want := "mixed(related(alternative(text/plain Hello | text/html <b>Hello</b>) | image/png logo.png 4 bytes) | application/pdf 영수증.pdf 5 bytes | " +
		`application/pdf a "b"; c_d.pdf 5 bytes | message/rfc822 first.eml First .` + "\r\nText | message/rfc822 둘.EML Second 안녕 | application/octet-stream long.eml 1015 bytes)"
	if got := readStrictly(t, raw)["parts"]; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if bytes.Contains(raw, []byte("=?")) || !bytes.Contains(raw, []byte("filename*=utf-8''%EC%98%81%EC%88%98%EC%A6%9D.pdf")) {
		t.Errorf("a name is not written as RFC 2231 says:\n%s", raw)
	}
}

func TestMailOfEightBitsGoesAsAFileWhereOnlySevenPass(t *testing.T) {
	t.Parallel()
	script := scripted(t, map[string]string{"EHLO": "250 old"})
	_, err := send(t.Context(), script.config, letter(fields{"attachments": []fields{attached("a.eml", "Subject: 안녕\n\n")}}))
	testkind.Want(t, err, "done")
	if got := readStrictly(t, []byte(<-script.message))["parts"]; got != "mixed(text/plain Hello | application/octet-stream a.eml 17 bytes)" {
		t.Errorf("got %s", got)
	}
}
