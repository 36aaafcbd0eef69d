package api_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/shared/config"
)

// behindProxy puts a fault proxy between settings and their Redis.
func behindProxy(t *testing.T, settings *config.Settings) *faultproxy.Proxy {
	redis := kit.Must(url.Parse(settings.RedisURL)).Host
	proxy := faultproxy.ForTest(t, redis)
	settings.RedisURL = strings.Replace(settings.RedisURL, redis, proxy.Addr(), 1)
	return proxy
}

// deleteLosingReply deletes path, and loses Redis's reply to the command that has word in it.
func deleteLosingReply(c kit.Client, proxy *faultproxy.Proxy, path, word string) {
	c.T.Helper()
	lost := proxy.DropReply(func(c faultproxy.Command) bool {
		return strings.EqualFold(c.Name, word) || slices.Contains(c.Args, word)
	})
	c.Do(http.MethodDelete, path, nil).Want(http.StatusNoContent)
	kit.Receive(c.T, "a reply is lost for "+path, lost)
	c.Do(http.MethodDelete, path, nil).RefusedFor(http.StatusNotFound, "")
}

func TestDeleteSucceedsThoughRedissReplyIsLost(t *testing.T) {
	t.Parallel()
	var proxy *faultproxy.Proxy
	var settings config.Settings
	server := startKeyed(t, func(s *config.Settings) {
		proxy = behindProxy(t, s)
		settings = *s
	})
	var key struct{ ID string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"a"}`).Want(http.StatusCreated).Into(&key)
	large := server.Submit(map[string]any{"kind": "echo", "delay": "1h", "input": strings.Repeat("x", 20_000)})
	file := storeFile(server.Client, "a")

	// Each word is one that only the deleting command has.
	for path, word := range map[string]string{"/v1/keys/" + key.ID: "hdel", "/v1/jobs/" + large.ID: "delete", "/v1/files/" + file.ID: file.ID, "/v1/batches/" + batchOf(server.Client): "delete"} {
		deleteLosingReply(server.Client, proxy, path, word)
	}
	kit.Eventually(t, "no blob is left", func() bool { return dumpBlobs(t, settings) == nil })
}
