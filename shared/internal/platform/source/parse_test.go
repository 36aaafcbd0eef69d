package source

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestParseAcceptsEachForm(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]Ref{
		"https://example.com/a.png": {}, "HTTP://example.com": {}, "data:,": {}, "data:image/png;base64,AAAA": {},
		"sluice://files/a_B-9": {File: "a_B-9"}, "sluice://jobs/01KD3V": {Job: "01KD3V"},
		"sluice://stores/cdn/가을/50% a+b?.png": {Store: "cdn", Key: "가을/50% a+b?.png"},
	} {
		if got, err := Parse(source); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v", source, got, err)
		}
	}
}

func TestParseRefusesAnythingElse(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		"", "data", "photo.png", "file:///photo.png", "s3://bucket/key", "http://", "data:image/png;base64", "data:;base64,A!",
		"data:;base64,A", "data:,100%", "sluice://files/", "sluice://files/a/b", "sluice://files/..", "sluice://batches/a",
		"sluice://stores/cdn", "sluice://stores//a", "sluice://stores/cdn/a/../b", "sluice://stores/cdn//a",
		"sluice://jobs/a?b", "sluice://jobs/" + strings.Repeat("a", 65),
	} {
		if _, err := Parse(source); err == nil {
			t.Errorf("Parse(%q) succeeded", source)
		}
	}
}

func TestDataURLIsReadAsToolsWriteIt(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		"data:application/octet-stream;base64,+/8=", "data:;BASE64,+/8", "data:;base64,-_8=", "data:;base64,+/\r\n8=\n",
		"data:;base64,%2B%2F8%3D", "data:text/plain;charset=latin1,%FB%FF",
	} {
		if got, err := decodeData(source); string(got) != "\xfb\xff" || err != nil {
			t.Errorf("decodeData(%q) = %q, %v", source, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"sluice://files/a", "sluice://jobs/a/../b", "data:;base64,AA==", "https://example.com"} {
		f.Add(seed)
	}
	stored := regexp.MustCompile(`^sluice://(?:files/([\w-]{1,64})|jobs/([\w-]{1,64}))$`)
	f.Fuzz(func(t *testing.T, source string) {
		var want Ref
		if ids := stored.FindStringSubmatch(source); ids != nil {
			want = Ref{File: ids[1], Job: ids[2]}
		}
		if got, err := Parse(source); got != want || want != (Ref{}) && err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	})
}

func FuzzDataURL(f *testing.F) {
	f.Add([]byte("a,b;base64,%\xfb\xff"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, source := range []string{
			"data:;base64," + base64.StdEncoding.EncodeToString(content),
			"data:;base64," + base64.RawURLEncoding.EncodeToString(content),
			"data:," + url.PathEscape(string(content)),
		} {
			if got, err := decodeData(source); !bytes.Equal(got, content) || err != nil {
				t.Errorf("decodeData(%q) = %q, %v", source, got, err)
			}
		}
	})
}
