package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

var jsonSeeds = []string{
	`{"kind":"echo","input":{"a":[1,{"b":"\ud83d\ude42"}]},"after":["x"],"delay":"1s"}`, `{"kind":"a","\u006bind":"b"}`,
	`{"input":{"\"":1,"\\":{"\"":2},"":3}}`, `{"after":["a",2],"run_at":7}`, `{"tenant":"\ud83d"}`, "{\"a\":\"\xc3\"}", `]}{"a\`, `{"Kind":1}`,
	strings.Repeat("[", 64) + strings.Repeat("]", 64), strings.Repeat("[", 65) + strings.Repeat("]", 65),
}

// breaksARule reads one value of valid JSON by encoding/json's own tokens, and reports a repeated name or deep nesting.
func breaksARule(tokens *json.Decoder, depth int) bool {
	opening, _ := tokens.Token()
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return false
	}
	if depth == strictjson.MaxDepth {
		return true
	}
	for seen := map[json.Token]bool{}; tokens.More(); {
		if opening == json.Delim('{') {
			name, _ := tokens.Token()
			if seen[name] {
				return true
			}
			seen[name] = true
		}
		if breaksARule(tokens, depth+1) {
			return true
		}
	}
	_, _ = tokens.Token()
	return false
}

func FuzzStrictReadingAgreesWithTheStandardTokenizer(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add(seed)
	}
	surrogate := regexp.MustCompile(`(?i)\\ud[89a-f]`)
	f.Fuzz(func(t *testing.T, text string) {
		fault, _ := strictjson.DecodeBody([]byte(text), new(json.RawMessage))
		// The tokenizer cannot tell half a surrogate pair from U+FFFD.
		if !json.Valid([]byte(text)) || fault != nil && surrogate.MatchString(text) {
			return
		}
		tokens := json.NewDecoder(strings.NewReader(text))
		tokens.UseNumber()
		if bad := !utf8.ValidString(text) || breaksARule(tokens, 0); bad != (fault != nil) {
			t.Errorf("%q gives %+v", text, fault)
		}
	})
}

func FuzzBodyIsDecodedOrRefusedAsTheCallersFault(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		err := DecodeJSON(body, &job.Request{})
		if err == nil {
			if !utf8.Valid(body) || !json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF"))) {
				t.Errorf("%q is accepted", body)
			}
			return
		}
		if p, ok := errors.AsType[*Problem](err); !ok || p.Status != 400 && p.Status != 422 || p.Detail == "" || utf8.RuneCountInString(p.Detail) > 1100 {
			t.Errorf("%q gives %#v", body, err)
		}
	})
}

func FuzzTraceparentPassesOnlyTheW3CForm(f *testing.F) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	for _, seed := range []string{"00-" + trace + "-b7ad6b7169203331-01", "00-" + trace + "-b7ad\r\n7169203331-00", "ff-" + trace + "-b7ad6b7169203331-01", "---"} {
		f.Add(seed)
	}
	form, forbidden := regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`), regexp.MustCompile(`^ff|-0+-`)
	f.Fuzz(func(t *testing.T, header string) {
		want := ""
		if form.MatchString(header) && !forbidden.MatchString(header) {
			want = header
		}
		if got := traceparent(header); got != want {
			t.Errorf("%q gives %q", header, got)
		}
	})
}
