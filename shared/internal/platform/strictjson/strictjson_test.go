package strictjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestCheckCountsOnlyBracketsOutsideStrings(t *testing.T) {
	for text, refused := range map[string]bool{
		nested(MaxDepth):                         false,
		nested(MaxDepth + 1):                     true,
		`"` + nested(500) + `"`:                  false,
		`"\"` + nested(500) + `"`:                false,
		`["\\",` + nested(MaxDepth) + `]`:        true,
		`[` + strings.Repeat(`{},`, 500) + `{}]`: false,
		"\"\xff\"":                               true,
	} {
		if fault := Check([]byte(text)); (fault != nil) != refused {
			t.Errorf("%.80s gives %v", text, fault)
		}
	}
}

func TestCheckCountsItemsByArrayAndObjectsInAll(t *testing.T) {
	array := func(items int) string { return "[" + strings.Repeat("0,", items-1) + "0]" }
	objects := strings.ReplaceAll(array(MaxItems), "0", "{}")
	for text, refused := range map[string]bool{
		objects:                false,
		"[" + objects + ",{}]": true,
		array(MaxItems):        false,
		array(MaxItems + 1):    true,
		"[" + array(MaxItems) + "," + array(MaxItems) + "]": false,
		`"` + array(MaxItems+1) + `"`:                       false,
		"]]],":                                              true,
	} {
		if fault := Check([]byte(text)); (fault != nil) != refused {
			t.Errorf("%.80s, of %d bytes, gives %v", text, len(text), fault)
		}
	}
}

func TestCompactChangesNothingButSpacing(t *testing.T) {
	got, fault := Compact([]byte("{\r\n \"z\": 12345678901234567890,\n \"a\": \"<&> \u2028 \\u00e9\" }"))
	if want := "{\"z\":12345678901234567890,\"a\":\"<&> \u2028 \\u00e9\"}"; fault != nil || string(got) != want {
		t.Errorf("got %s, %v", got, fault)
	}
}

func TestCanonicalIgnoresOrderAndTellsLargeNumbersApart(t *testing.T) {
	canonical := func(text string) string {
		got, err := Canonical(json.RawMessage(text))
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	if canonical(`{"a":"\u00e9", "b":[1]}`) != canonical(`{"b":[1],"a":"é"}`) {
		t.Error("order or escapes made a difference")
	}
	if canonical(`9007199254740993`) == canonical(`9007199254740992`) {
		t.Error("two numbers became one")
	}
}

func TestDecodeRefusesASecondValue(t *testing.T) {
	if Decode([]byte(`{} {}`), &struct{}{}) == nil {
		t.Error("accepted")
	}
}

func FuzzMembersAndObjectKeepTheValue(f *testing.F) {
	for _, seed := range []string{`{}`, `{"b":1,"a":{"c":[null,"\""]}}`, `[1]`, `"{"`, nested(70)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		compact, fault := Compact(text)
		if fault != nil {
			return
		}
		if bytes.ContainsRune(compact, '\n') {
			t.Fatalf("%q is not on one line", compact)
		}
		members, isObject := Members(compact)
		if isObject != (compact[0] == '{') {
			t.Fatalf("%s: isObject is %v", compact, isObject)
		}
		before, _ := Canonical(compact)
		if after, _ := Canonical(Object(members)); isObject && before != after {
			t.Fatalf("%s became %s", before, after)
		}
	})
}
