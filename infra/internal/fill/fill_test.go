package fill_test

import (
	"encoding/json"
	"net/mail"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/internal/fill"
	"github.com/sluiceq/sluice/infra/test/kit"
)

// filled puts a text into a job in place of VALUE, fills each of its holes with the cell, and gives what VALUE has become or the error.
func filled(t *testing.T, job, text, cell string) string {
	t.Helper()
	template, err := fill.Parse([]byte(strings.Replace(job, "VALUE", string(kit.Encode(text)), 1)))
	if err != nil {
		return "refused: " + err.Error()
	}
	line, err := template.Job([]string{cell})
	if err != nil {
		return "bad row: " + err.Error()
	}
	before, after, _ := strings.Cut(job, "VALUE")
	return kit.Decode[string](t, []byte(strings.TrimSuffix(strings.TrimPrefix(string(line), before), after)))
}

type example struct{ text, cell, want string }

// check takes a want that is an error as its start and its cause.
func check(t *testing.T, job string, examples ...example) {
	t.Helper()
	for _, e := range examples {
		got := filled(t, job, e.text, e.cell)
		sort, cause, _ := strings.Cut(e.want, ": ")
		isThatError := (sort == "refused" || sort == "bad row") && strings.HasPrefix(got, sort) && strings.Contains(got, cause)
		if got != e.want && !isThatError {
			t.Errorf("%s with %q in %s\n got %s\nwant %s", e.text, e.cell, job, got, e.want)
		}
	}
}

func TestCellStaysOneStringOfJSON(t *testing.T) {
	const structure = `", "after": ["x"], "a": {"$result": "x"} {{a}} \{{ \` + "\n\x00"
	check(t, `{"kind":"echo","input":{"n":1.50,"z":[VALUE],"a":null}}`,
		example{"{{a}}", structure, structure},
		example{"{{a}}", "007", "007"},
		example{`{{ a }} and {{{a}}}, not \{{a}} or {"a":{"b":1}}`, "1", `1 and {1}, not {{a}} or {"a":{"b":1}}`},
	)
	check(t, `{"kind":"echo","input":{VALUE:1}}`, example{"{{a}}", "$result", "refused: cannot be a key"})
	check(t, `{"kind":"echo","custom_id":VALUE}`, example{"{{a}}", "1", "refused: metadata"})
	check(t, `{"kind":VALUE}`, example{"{{a}}", "echo", "refused: its kind written out"})
	check(t, `{"kind":"echo","input":[{"$result":VALUE}]}`, example{"{{a}}", "x", "refused: reference"})
	check(t, `{"kind":"echo","input":{"path":VALUE,"$result":"x"}}`, example{"/a/{{a}}", "x", "refused: reference"})
	check(t, `{"kind":"email.send","input":{"text":{"$join":[VALUE]}}}`, example{"Dear {{a}}", "<b>", "Dear <b>"})
	for _, field := range []string{"html", "to"} {
		check(t, `{"kind":"email.send","input":{"`+field+`":{"$join":[VALUE]}}}`, example{"{{a}}", "x", "refused: $join"})
	}
	check(t, `{"kind":"echo","input":{{a}},"b":VALUE}`, example{"", "1", "refused: inside a string"})
}

func TestCellStaysOnePieceOfAURL(t *testing.T) {
	const hostile, encoded = "a/b?c=d&e#f @한", "a%2Fb%3Fc%3Dd%26e%23f%20%40%ED%95%9C"
	for _, job := range []string{
		`{"kind":"http.request","input":{"url":VALUE}}`, `{"kind":"echo","callback_url":VALUE}`,
		`{"kind":"image.compose","input":{"layers":[{"image":VALUE}]}}`, `{"kind":"llm.chat","input":{"messages":[{"image_url":{"url":VALUE}}]}}`,
	} {
		check(t, job,
			example{"https://example.com/{{a}}/x?q={{a}}#{{a}}", hostile, "https://example.com/" + encoded + "/x?q=" + encoded + "#" + encoded},
			example{"{{a}}", " https://example.org/a/b?c=d ", "https://example.org/a/b?c=d"},
			example{"https://example.com/orders/{{a}}", "..", "bad row: only dots"},
			example{"https://example.com/orders/{{a}}?x", "", "bad row: cannot be empty"},
			example{"https://example.com/?q={{a}}", "", "https://example.com/?q="},
			example{"https://{{a}}.example.com/", "shop-1", "https://shop-1.example.com/"},
			example{"https://{{a}}.example.com/", "example.org/", "bad row: one name of a host"},
			example{"https://example.com{{a}}", "pany", "refused: host"},
			example{"https://{{a}}/x", "example.org", "refused: host"},
			example{"{{a}}.example.com/x", "https://example.org/", "refused: host"},
			example{"sluice://stores/cdn/{{a}}.jpg", "한 1", "sluice://stores/cdn/한 1.jpg"},
			example{"sluice://stores/cdn/{{a}}.jpg", "other/1", "bad row: file's name"},
			example{"data:image/png;base64,{{a}}", "a+/=", "data:image/png;base64,a+/="},
		)
	}
	check(t, `{"kind":"http.request","input":{"path":VALUE}}`,
		example{"/orders/{{a}}?n={{a}}", hostile, "/orders/" + encoded + "?n=" + encoded},
		example{"{{a}}", hostile, "/" + encoded},
		example{"?q={{a}}", "&", "?q=%26"},
	)
	check(t, `{"kind":"echo","save_to":{"key":VALUE}}`, example{"a/{{a}}.png", "b c", "a/b c.png"}, example{"{{a}}.png", "../b", "bad row: file's name"})
	check(t, `{"kind":"email.send","input":{"text":VALUE}}`,
		example{"{{a}}: see https://example.com/?u={{a}} now, {{a}}", "a&b", "a&b: see https://example.com/?u=a%26b now, a&b"},
		example{"At https://example.com, {{a}}", "a&b", "At https://example.com, a&b"},
		example{"At https://example.com{{a}}", ".example.org", "refused: host"},
	)
	check(t, `{"kind":"llm.chat","input":{"messages":[{"content":VALUE}]}}`, example{"As on https://example.com/terms:{{a}}", "a b", "As on https://example.com/terms:a b"})
}

func TestCellInABodyFollowsItsContentType(t *testing.T) {
	for contentType, want := range map[string]string{
		"application/x-www-form-urlencoded": "a=%3C%26", "text/xml": "a=&lt;&amp;", "text/html": "a=&lt;&amp;", "text/plain": "a=<&",
		"application/json": "refused: give the body as an object", "multipart/form-data; boundary=b": "refused: multipart",
	} {
		check(t, `{"kind":"http.request","input":{"body":VALUE,"headers":{"content-type":"`+contentType+`"}}}`, example{"a={{a}}", "<&", want})
	}
}

func TestCellIsNoMarkup(t *testing.T) {
	const hostile, escaped = `<b a="'">&`, "&lt;b a=&#34;&#39;&#34;&gt;&amp;"
	check(t, `{"kind":"email.send","input":{"html":VALUE}}`,
		example{`<p title='{{a}}'>{{a}}</p>`, hostile, `<p title='` + escaped + `'>` + escaped + `</p>`},
		example{`<style>p {}</style>{{a}}`, hostile, `<style>p {}</style>` + escaped},
		example{`<a href="https://example.com/{{a}}?x=1&amp;u={{a}}">{{a}}</a>`, `a/"&`, `<a href="https://example.com/a%2F%22%26?x=1&amp;u=a%2F%22%26">a/&#34;&amp;</a>`},
		example{`<a HREF="{{a}}">`, `https://example.org/?a=1&b="`, `<a HREF="https://example.org/?a=1&amp;b=&#34;">`},
		example{`<a href="mailto:{{a}}">`, "a+b@example.org?bcc=c", `<a href="mailto:a+b@example.org%3Fbcc%3Dc">`},
		example{`<!--[if mso]><v:rect href="https://example.com/{{a}}">{{a}}<![endif]-->`, "-->", `<!--[if mso]><v:rect href="https://example.com/--%3E">--&gt;<![endif]-->`},
		example{`<p style="color: {{a}}">`, "#fff", `<p style="color: #fff">`},
		example{`<p style="color: {{a}}">`, "red; display: none", "bad row: in a style"},
		example{`<a href="{{a}}">`, " javascript:alert(1)", "bad row: must begin with https://"},
		example{`<img src="//{{a}}/x.png">`, "example.org", "refused: host"},
		example{`<a href="javascript:f({{a}})">`, "1", "refused: script"},
	)
	for _, place := range []string{`<a title={{a}}>`, `<{{a}}>`, `</{{a}}>`, `<a {{a}}="1">`, `<a onclick="f('{{a}}')">`, `<script>{{a}}</script>`, `<style>{{a}}</style>`, `<a title="{{a}}`} {
		check(t, `{"kind":"email.send","input":{"html":VALUE}}`, example{place, "x", "refused: must stand in the HTML's text"})
	}
}

func TestCellIsNoSecondRecipient(t *testing.T) {
	check(t, `{"kind":"email.send","input":{"cc":[VALUE]}}`,
		example{"{{a}}", " Ada <a@example.org> ", "Ada <a@example.org>"},
		example{"{{a}}", "", ""},
		example{"{{a}}", "a@example.org, b@example.org", "bad row: one mail address"},
		example{"{{a}}", "a@example.org\r\nBcc: b@example.org", "bad row: one mail address"},
		example{"Ada <{{a}}>", "a@example.org> (", "bad row: one mail address"},
		example{"{{a}}@example.com", "b@example.org (x)", "bad row: one mail address"},
	)
	const name = `Kim, "B" <b@example.org> \ (김)`
	for _, form := range []string{`{{a}} <a@example.org>`, `"{{a}}" <a@example.org>`} {
		address, err := mail.ParseAddress(filled(t, `{"kind":"email.send","input":{"to":VALUE}}`, form, name))
		if err != nil || *address != (mail.Address{Name: name, Address: "a@example.org"}) {
			t.Errorf("%s gives %v, %v", form, address, err)
		}
	}
}

func TestPromptBecomesAChatJob(t *testing.T) {
	template := kit.Must(fill.Chat{Model: "m", System: "Speak {{language}}", Prompt: "<{{text}}> in {{language}}", MaxTokens: 9, Temperature: new(0.0)}.Template())
	var job struct{ Input map[string]any }
	kit.Check(t, json.Unmarshal(kit.Must(template.Job([]string{"한국어", "a&b"})), &job))
	want := `{"max_completion_tokens":9,"messages":[{"content":"Speak 한국어","role":"system"},{"content":"<a&b> in 한국어","role":"user"}],"model":"m","temperature":0}`
	if got := strings.TrimSpace(string(kit.Encode(job.Input))); got != want || strings.Join(template.Columns, " ") != "language text" {
		t.Errorf("got %s, from the columns %q", got, template.Columns)
	}
}
