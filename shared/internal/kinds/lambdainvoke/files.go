package lambdainvoke

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"mime"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxFiles = 16
	// maxEventBytes is Lambda's limit for a synchronous call.
	maxEventBytes = 6 << 20
	// maxFileBytes, for all files together, fits in an event as base64.
	maxFileBytes = 4 << 20
)

// file is how content travels in an event or a reply.
type file struct {
	ContentType string `json:"content_type,omitempty"`
	Content     []byte `json:"base64"`
}

func validateFiles(in input) error {
	if len(in.Files) == 0 {
		return nil
	}
	if len(in.Files) > maxFiles {
		return job.Invalid("files", "may name at most %d files", maxFiles)
	}
	for name, url := range in.Files {
		if url == "" {
			return job.Invalid("files."+name, "must be a source")
		}
	}
	members, err := membersOf(in.Payload)
	if _, taken := members["files"]; err != nil || taken {
		return job.Invalid("payload", `must be an object without a "files" member, since the files are added under that name`)
	}
	return nil
}

// membersOf splits an object, leaving its values as they were written.
func membersOf(object json.RawMessage) (map[string]json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	if len(object) == 0 || string(object) == "null" {
		return members, nil
	}
	return members, json.Unmarshal(object, &members)
}

func buildEvent(ctx context.Context, run job.Run, in input) ([]byte, error) {
	event := in.Payload
	if len(in.Files) > 0 {
		files, err := readFiles(ctx, run, in)
		if err != nil {
			return nil, err
		}
		members, _ := membersOf(in.Payload) // validated
		if members["files"], err = strictjson.Encode(files); err != nil {
			return nil, err
		}
		if event, err = strictjson.Encode(members); err != nil {
			return nil, err
		}
	}
	if len(event) > maxEventBytes {
		return nil, job.Permanent(job.Errorf("payload_too_large", "the event has %d bytes, and Lambda takes %d", len(event), maxEventBytes))
	}
	if len(event) == 0 {
		return []byte("{}"), nil
	}
	return event, nil
}

func readFiles(ctx context.Context, run job.Run, in input) (map[string]file, error) {
	contents, err := source.ReadAll(ctx, run, sources(in), maxFileBytes)
	if err != nil {
		return nil, err
	}
	files := map[string]file{}
	for i, name := range slices.Sorted(maps.Keys(in.Files)) {
		files[name] = file{Content: contents[i]}
	}
	return files, nil
}

// saveFile moves the reply's "file" to the blob store.
func saveFile(ctx context.Context, run job.Run, reply []byte) (output, error) {
	var made file
	members, err := membersOf(reply)
	if err == nil {
		err = json.Unmarshal(members["file"], &made)
	}
	mediaType, parameters, typeErr := mime.ParseMediaType(cmp.Or(made.ContentType, "application/octet-stream"))
	if err != nil || typeErr != nil || made.Content == nil {
		return output{}, job.Permanent(job.Errorf("invalid_result",
			`the function ran, but save_file needs a reply like {"file": {"content_type": "text/csv", "base64": "…"}}`))
	}
	saved, err := run.Save(ctx, mime.FormatMediaType(mediaType, parameters), bytes.NewReader(made.Content))
	if err != nil {
		// A retry would run the function again, which is for if_lost to allow.
		return output{}, job.OutcomeUnknown(err)
	}
	delete(members, "file")
	rest, err := strictjson.Encode(members)
	return output{Output: rest, File: &saved}, err
}
