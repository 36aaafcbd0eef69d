package refs_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

var results = map[string]string{
	"a":      `{"text":"say \"hi\" <b>","list":["x",2,{"k":null}],"big":12345678901234567890,"a/b~c":true,"":0}`,
	"crafty": `{"$result":"a"}`,
}

func lookUp(ref refs.Reference) (json.RawMessage, error) {
	var picker refs.Picker
	picker.Add(ref.Path)
	if part := picker.Pick(json.RawMessage(results[ref.Parent]))[ref.Path]; len(part) > 0 {
		return part, nil
	}
	return nil, job.Invalid("", "refers to nothing")
}

var replacements = map[string]struct{ input, want string }{
	"a whole result":          {`{"$result":"a"}`, results["a"]},
	"a part, order kept":      {`{"z":1.50,"y":[0,{"$result":"a","path":"/text"}],"x":"é"}`, `{"z":1.50,"y":[0,"say \"hi\" <b>"],"x":"é"}`},
	"a large number":          {`[{"$result":"a","path":"/big"}]`, `[12345678901234567890]`},
	"null":                    {`{"$result":"a","path":"/list/2/k"}`, `null`},
	"escapes in a pointer":    {`{"$result":"a","path":"/a~1b~0c"}`, `true`},
	"an empty name":           {`{"$result":"a","path":"/"}`, `0`},
	"a join":                  {`{"$join":["<",{"$result":"a","path":"/list"},">"],"with":"|"}`, `"<|x|2|{\"k\":null}|>"`},
	"a join in a join":        {`{"$join":[{"$join":["a","b"]},"c"],"with":" "}`, `"ab c"`},
	"an empty join":           {`{"$join":[]}`, `""`},
	"a reference in a prompt": {`{"content":"{\"$result\":\"a\"} $join ${a}"}`, `{"content":"{\"$result\":\"a\"} $join ${a}"}`},
	"the word as a value":     {`["$result",{"k":"$join"}]`, `["$result",{"k":"$join"}]`},
	"a reference in a result": {`[{"$result":"crafty"},{"$join":[{"$result":"crafty"}]}]`, `[{"$result":"a"},"{\"$result\":\"a\"}"]`},
}

func TestOnlyReferencesAreReplaced(t *testing.T) {
	for name, c := range replacements {
		if got, err := refs.Resolve(json.RawMessage(c.input), lookUp); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v, want %s", name, got, err, c.want)
		}
	}
}

func TestAFaultyReferenceNamesItsFieldAndCause(t *testing.T) {
	for input, want := range map[string]string{
		`{"m":[1,{"c":{"$result":"a","path":"text"}}]}`: `m[1].c: is a reference whose "path" must start with a slash`,
		`{"c":{"$result":"a","pth":"/text"}}`:           `c: is a reference whose "pth" is not a known field`,
		`{"c":{"$result":7}}`:                           `c: is a reference whose "$result" must be a string`,
		`{"c":{"$result":null}}`:                        `c: is a reference whose "$result" must name a parent`,
		`{"c":{"$join":"text"}}`:                        `c: is a join whose "$join" must be an array`,
		`{"c":{"$join":[{"$result":"nobody"}]}}`:        `c: refers to nothing`,
	} {
		_, err := refs.Resolve(json.RawMessage(input), lookUp)
		if _, isFault := errors.AsType[*job.FieldError](err); !isFault || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
}

func TestAPointerToNothingFindsNothing(t *testing.T) {
	for _, pointer := range []string{"/none", "/list/3", "/list/-1", "/list/01", "/list/+1", "/list/-", "/text/0", "/list/2/k/deeper", "/Text"} {
		if part, err := lookUp(refs.Reference{Parent: "a", Path: pointer}); err == nil {
			t.Errorf("%s gave %s", pointer, part)
		}
	}
}

func TestASmallInputCannotGrowWithoutBound(t *testing.T) {
	megabyte := strictjson.String(strings.Repeat("x", 1<<20))
	escapes := `"` + strings.Repeat(`\"`, 100) + `"`
	for range 20 {
		escapes = `{"$join":[{"k":` + escapes + `}]}`
	}
	for name, input := range map[string]string{
		"many references":               `[` + strings.Repeat(`{"$result":"a"},`, 17) + `0]`,
		"a long separator":              `{"$join":[` + strings.Repeat(`0,`, 10_000) + `0],"with":` + string(megabyte) + `}`,
		"doubling escapes":              escapes,
		"joins written again and again": strings.Repeat(`{"$join":[[`, 20) + string(megabyte) + strings.Repeat(`]]}`, 20),
	} {
		got, err := refs.Resolve(json.RawMessage(input), func(refs.Reference) (json.RawMessage, error) { return megabyte, nil })
		if err == nil || !strings.Contains(err.Error(), "past 16 MiB") {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
}

func TestPartsWithinOneAnotherArePickedTogether(t *testing.T) {
	want := map[string]string{"": `{ "a": [ 1, {"b" : "c"} ] }`, "/a": `[ 1, {"b" : "c"} ]`, "/a/1": `{"b" : "c"}`, "/a/1/b": `"c"`}
	var picker refs.Picker
	for pointer := range want {
		picker.Add(pointer)
	}
	for pointer, part := range picker.Pick(json.RawMessage(want[""])) {
		if string(part) == want[pointer] {
			delete(want, pointer)
		}
	}
	if len(want) > 0 {
		t.Errorf("these were not picked: %v", want)
	}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestCostFollowsSizeAndNotDepth(t *testing.T) {
	bulk := `"` + strings.Repeat("x", 1<<20) + `",{"$result":"a"}`
	for name, level := range map[string][2]string{"arrays": {`[`, `]`}, "objects": {`{"k":[`, `]}`}, "joins": {`{"$join":[`, `]}`}} {
		cost := func(depth int) uint64 {
			input := json.RawMessage(strings.Repeat(level[0], depth) + bulk + strings.Repeat(level[1], depth))
			return allocatedBy(func() {
				if got, err := refs.Resolve(input, lookUp); err != nil || len(got) < 1<<20 {
					t.Errorf("%s gave %d bytes, %v", name, len(got), err)
				}
			})
		}
		if shallow, deep := cost(1), cost(30); deep > 2*shallow {
			t.Errorf("%s take %d bytes at one level, and %d at thirty", name, shallow, deep)
		}
	}
}

func FuzzResolve(f *testing.F) {
	for _, c := range replacements {
		f.Add([]byte(c.input))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		quoted := strictjson.String(string(text))
		if got, err := refs.Resolve(quoted, lookUp); err != nil || !bytes.Equal(got, quoted) {
			t.Fatalf("the string %s became %s, %v", quoted, got, err)
		}
		input, fault := strictjson.Compact(text)
		if fault != nil {
			return
		}
		got, err := refs.Resolve(input, lookUp)
		if _, isFault := errors.AsType[*job.FieldError](err); err != nil && !isFault {
			t.Fatalf("an error that names no field: %v", err)
		}
		if err == nil && (!json.Valid(got) || bytes.ContainsRune(got, '\n')) {
			t.Fatalf("%s became %s, which is not one line of JSON", input, got)
		}
	})
}
