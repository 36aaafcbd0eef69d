package transport

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestEndpointIsDerivedFromAnyFormOfURL(t *testing.T) {
	t.Parallel()
	for given, base := range map[string]string{
		"http://h:8000": "http://h:8000/v1", "http://h/": "http://h/v1", "http://h/v1/": "http://h/v1",
		"http://h/v1/chat/completions/": "http://h/v1", "http://h/chat/completions": "http://h",
		"http://h/v1/embeddings": "http://h/v1", "http://h/a%2Fb/v1": "http://h/a%2Fb/v1", "http://h/a%2F b/v1": "http://h/a%2F%20b/v1",
	} {
		for _, path := range []string{"chat/completions", "embeddings"} {
			if got, err := endpoint(given, path); got != base+"/"+path || err != nil {
				t.Errorf("%s gives %s, %v", given, got, err)
			}
		}
	}
}

func TestKeepAlivesHoldOffTheChunkTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		go func() {
			for _, text := range []string{"data: 1\n\n", ":\n", ":\n", "data: 2\n\n"} {
				time.Sleep(defaultChunkTimeout - time.Second)
				_, _ = io.WriteString(writer, text)
			}
		}()
		var got string
		var last error
		for event, err := range events(&watchedBody{body: reader, patience: defaultChunkTimeout, hangUp: func() { reader.Close() }}) {
			got, last = got+string(event.Data), err
		}
		if got != "12" || !errors.Is(last, errStalled) {
			t.Errorf("got %q, and then %v", got, last)
		}
	})
}
