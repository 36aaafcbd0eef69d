package kit

import (
	"os"
	"testing"
)

func TestRestartKeepsPortAndFolder(t *testing.T) {
	t.Parallel()
	s := StartRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	client := Connect(t, s.URL())
	Check(t, client.Set(t.Context(), "key", "kept", 0).Err())
	s.Kill()
	if s.answers() {
		t.Fatal("a killed server answers")
	}
	Check(t, s.Restart())
	if got, err := client.Get(t.Context(), "key").Result(); got != "kept" {
		t.Errorf("got %q, %v", got, err)
	}
	s.Stop()
	if _, err := os.Stat(s.dir); !os.IsNotExist(err) {
		t.Errorf("the folder remains: %v", err)
	}
}
