package kit

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/job"
)

// Path is where a file of the repository lies, such as "docs/reference/api.md".
func Path(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "../../../..", name)
}

// Read gives the text of a file of the repository.
func Read(name string) string { return string(Must(os.ReadFile(Path(name)))) }

// Write saves content at path, whose folders it makes, and gives path.
func Write[Content ~string | ~[]byte](t testing.TB, path string, content Content) string {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	return path
}

// TempFile is Write in a new folder of the test's own.
func TempFile[Content ~string | ~[]byte](t testing.TB, name string, content Content) string {
	t.Helper()
	return Write(t, filepath.Join(t.TempDir(), name), content)
}

// Blobs lists the keys in a folder store, without its marker and the embedded Redis's files.
func Blobs(dir string) (keys []string) {
	// A folder that goes during the walk is no fault.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(key, "/") && key[0] != '.' {
			keys = append(keys, key)
		}
		return nil
	})
	return keys
}

// Blocks gives the code blocks of one language in a page of Markdown.
func Blocks(page, language string) (blocks []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

// ExampleRequest gives the first request for kind on a page of the docs.
func ExampleRequest(t testing.TB, page, kind string) string {
	t.Helper()
	for _, block := range Blocks(Read("docs/"+page), "json") {
		var parsed job.Request
		if json.Unmarshal([]byte(block), &parsed) == nil && parsed.Kind == kind {
			return block
		}
	}
	t.Fatalf("docs/%s has no example of %s", page, kind)
	return ""
}

// ExampleInput gives the input of that request.
func ExampleInput(t testing.TB, page, kind string) json.RawMessage {
	t.Helper()
	return Decode[job.Request](t, []byte(ExampleRequest(t, page, kind))).Input
}
