package embed

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// mend gives an item of a reply's data its index, which Gemini leaves out where it is 0,
// and the encoding that was asked for. sound is false if it holds no vector.
func mend(item []byte, position int, encoding string) (mended []byte, sound bool) {
	members, _ := strictjson.Members(item)
	find := func(name string) int {
		return slices.IndexFunc(members, func(m strictjson.Member) bool { return m.Name == name && string(m.Value) != "null" })
	}
	at := find("embedding")
	if at < 0 {
		return item, false
	}
	if members[at].Value, sound = encoded(members[at].Value, encoding); !sound {
		return item, false
	}
	if find("index") < 0 {
		members = slices.DeleteFunc(members, func(m strictjson.Member) bool { return m.Name == "index" })
		members = append(members, strictjson.Member{Name: "index", Value: strconv.AppendInt(nil, int64(position), 10)})
	}
	return strictjson.Object(members), true
}

// encoded is for servers that ignore encoding_format. The Node SDK asks for base64 unbidden, and reads numbers as zeros.
func encoded(vector json.RawMessage, encoding string) (_ json.RawMessage, sound bool) {
	isList, isText := vector[0] == '[', vector[0] == '"'
	// A server that has computed NaN writes null.
	if len(vector) <= len("[]") || isList && bytes.Contains(vector, []byte("null")) {
		return nil, false
	}
	var numbers []float32
	var packed []byte
	var err error
	switch {
	case isList && encoding == "base64":
		if json.Unmarshal(vector, &numbers) != nil {
			return nil, false
		}
		packed, _ = binary.Append(nil, binary.LittleEndian, numbers)
		vector, err = json.Marshal(packed)
	case isText && (encoding == "" || encoding == "float"):
		if json.Unmarshal(vector, &packed) != nil || len(packed)%4 != 0 {
			return nil, false
		}
		numbers = make([]float32, len(packed)/4)
		_, _ = binary.Decode(packed, binary.LittleEndian, numbers)
		vector, err = json.Marshal(numbers)
	}
	return vector, err == nil && (isList || isText)
}
