package queue

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// Making a compressor costs more than most packs do.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// pack stores texts of any bytes, for a bundle or a replay: gzip of each text behind its length as a varint.
func pack(texts []string) []byte {
	var plain []byte
	for _, text := range texts {
		plain = append(binary.AppendUvarint(plain, uint64(len(text))), text...)
	}
	var packed bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	_, _ = compressor.Write(plain) // A buffer takes it all.
	_ = compressor.Close()
	return packed.Bytes()
}

func unpack(packed []byte) (texts []string, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(reader)
	for err == nil && len(plain) > 0 {
		length, read := binary.Uvarint(plain)
		if read <= 0 || length > uint64(len(plain)-read) {
			return nil, io.ErrUnexpectedEOF
		}
		texts, plain = append(texts, string(plain[read:][:length])), plain[read:][length:]
	}
	return texts, err
}

// readPack gives nothing for a blob that is missing or damaged, since asking again would not help.
func (s *Store) readPack(ctx context.Context, key string) ([]string, error) {
	content, _, err := s.options.Blobs.Open(ctx, key)
	if errors.Is(err, blob.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, store.BlobFailure(err)
	}
	defer content.Close()
	packed, err := io.ReadAll(content)
	if err != nil {
		return nil, store.BlobFailure(err)
	}
	texts, err := unpack(packed)
	if err != nil {
		slog.ErrorContext(ctx, "a blob is damaged, and counts as lost", "key", key, "error", err)
		return nil, nil
	}
	return texts, nil
}
