package e2e

import (
	"fmt"
	"image/png"
	"io"
	"mime/quotedprintable"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func mailingSystem(t *testing.T) (*system, <-chan string) {
	port, inbox := kit.ServeMail(t)
	return newSystem(t, setup{config: fmt.Sprintf("email: {senders: [shop@example.com], smtp: {host: 127.0.0.1, port: %d, tls: none}}", port)}), inbox
}

func wantMail(t *testing.T, inbox <-chan string, to mail.Address, html string) {
	t.Helper()
	message := kit.Must(mail.ReadMessage(strings.NewReader(kit.Receive(t, "a mail", inbox))))
	recipients := kit.Must(message.Header.AddressList("To"))
	equal(t, "recipients", len(recipients), 1)
	equal(t, "the recipient", *recipients[0], to)
	equal(t, "the HTML", strings.TrimSpace(string(kit.Must(io.ReadAll(quotedprintable.NewReader(message.Body))))), html)
}

func TestDocumentedSpreadsheetsRun(t *testing.T) {
	s, inbox := mailingSystem(t)
	_, term := s.startOperated()
	page, dir := kit.Read("docs/guides/spreadsheets.md"), t.TempDir()
	for name, content := range map[string]string{"reviews.csv": kit.Blocks(page, "csv")[0], "customers.csv": kit.Blocks(page, "csv")[1], "mail.json": kit.Blocks(page, "json")[0]} {
		kit.Write(t, filepath.Join(dir, name), content)
	}
	bash := exec.CommandContext(t.Context(), "bash", "-e", "-c", strings.Join(kit.Blocks(page, "sh"), ""))
	bash.Dir, bash.Env = dir, term.shellEnv()
	if output, err := bash.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	rows := kit.Must(kit.Must(excelize.OpenFile(filepath.Join(dir, "rated.xlsx"))).GetRows("Sheet1"))
	equal(t, "the header", strings.Join(rows[0], " "), "id text answer error cost_usd score score_error score_cost_usd")
	equal(t, "a row", strings.Join(rows[1], "|"), "007|배송이 빨라요|Translate: 배송이 빨라요|||Rate from 1 to 5: 배송이 빨라요 → Translate: 배송이 빨라요")
	wantMail(t, inbox, mail.Address{Name: "Kim, Mina", Address: "mina@example.org"},
		`<p>Dear Kim, Mina, <a href="https://example.com/shop?coupon=A%26B%2010">here it is</a>.</p>`)
}

func TestMailMergeSendsEachValidRowOnceAndAsText(t *testing.T) {
	s, inbox := mailingSystem(t)
	_, term := s.startOperated()
	const name = `<b>Bo</b>, "x" <x@example.org> {{email}}`
	r := newSheetRun(term, "name,email,coupon\n"+
		"Two,\"a@example.org, b@example.org\",1\n"+
		"\"Header\nBcc: c@example.org\",d@example.org,2\n"+
		`"`+strings.ReplaceAll(name, `"`, `""`)+`",bo@example.org,"""><script>&admin=1"`+"\n")
	args := []string{r.in, "--out", r.out, "--job", kit.TempFile(t, "mail.json", kit.Blocks(kit.Read("docs/guides/spreadsheets.md"), "json")[0])}
	r.try("batch", args...).refused(`row 2: input.to: must be one mail address`)
	for range 2 {
		r.try("batch --skip-invalid --retry-failed", args...).want(2, "", `(?s)1 row done.*2 rows with invalid_line`)
	}
	wantMail(t, inbox, mail.Address{Name: name, Address: "bo@example.org"}, `<p>Dear &lt;b&gt;Bo&lt;/b&gt;, &#34;x&#34; &lt;x@example.org&gt; {{email}}, `+
		`<a href="https://example.com/shop?coupon=%22%3E%3Cscript%3E%26admin%3D1">here it is</a>.</p>`)
	equal(t, "further mails", len(inbox), 0)
	equal(t, "the second row's error", strings.HasPrefix(r.column("error")[1], "invalid_line: input.subject: "), true)
	equal(t, "the answer is the mail's id", strings.Contains(r.column("answer")[2], "@example.com"), true)
}

func TestEachProductGetsAPosterInTheStore(t *testing.T) {
	folder := t.TempDir()
	_, term := newSystem(t, setup{config: fmt.Sprintf("stores: {cdn: {folder: %q, public_url: 'https://img.example.com/'}}", folder)}).startOperated()
	r := newSheetRun(term, "sku,title,colour\n007,\"Tea \"\"A\"\"\",red\n008,,blue\n")
	r.try("batch", r.in, "--out", r.out, "--job", kit.TempFile(t, "poster.json", `{
		"kind": "image.compose", "save_to": {"store": "cdn", "key": "{{sku}}.png"},
		"input": {"width": 120, "height": 60, "background": "{{colour}}", "layers": [{"text": "{{title}}", "x": 10, "y": 10, "size": 20}]}
	}`)).want(0, "", `\{\{title\}\} is empty in 1 row, such as row 3.\nNo cost is estimated`)
	equal(t, "the links", fmt.Sprint(r.column("answer")), "[https://img.example.com/007.png https://img.example.com/008.png]")
	for name, want := range map[string]string{"007.png": "65535 0 0 65535", "008.png": "0 0 65535 65535"} {
		file := kit.Must(os.Open(filepath.Join(folder, name)))
		defer file.Close()
		equal(t, "the colour of "+name, fmt.Sprint(kit.Must(png.Decode(file)).At(0, 0).RGBA()), want)
	}
}
