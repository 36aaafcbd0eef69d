package secret

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/shared/config"
)

// manager is Secrets Manager.
var manager = struct {
	sync.Mutex
	values map[string]string
	reads  map[string]int
}{values: map[string]string{}, reads: map[string]int{}}

func TestMain(m *testing.M) {
	fakeaws.Main(m, "SECRETS_MANAGER", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ SecretID string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		manager.Lock()
		defer manager.Unlock()
		manager.reads[request.SecretID]++
		if value := manager.values[request.SecretID]; value != "" {
			_ = json.NewEncoder(w).Encode(map[string]string{"SecretString": value})
		} else {
			http.Error(w, `{"__type":"ResourceNotFoundException"}`, http.StatusBadRequest)
		}
	}))
}

// store sets a secret, and returns how often it was read since the last call.
func store(name, value string) (reads int) {
	manager.Lock()
	defer manager.Unlock()
	reads, manager.reads[name], manager.values[name] = manager.reads[name], 0, value
	return reads
}

func want(t *testing.T, r *Resolver, s config.Secret, value string) {
	t.Helper()
	if got, err := r.Resolve(t.Context(), s); got != value || err != nil {
		t.Errorf("Resolve(%v) = %q, %v; want %q", s, got, err, value)
	}
}

func TestVariableComesBeforeSecretsManager(t *testing.T) {
	store("both", "stored")
	t.Setenv("TEST_SET", "from-env\n")
	t.Setenv("TEST_EMPTY", "")
	r := new(Resolver)
	want(t, r, config.Secret{}, "")
	want(t, r, config.Secret{Env: "TEST_SET", Secret: "both"}, "from-env")
	want(t, r, config.Secret{Env: "TEST_EMPTY", Secret: "both"}, "stored")
}

func TestErrorNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]config.Secret{"TEST_UNSET": {Env: "TEST_UNSET"}, "prod/absent": {Secret: "prod/absent"}} {
		if _, err := new(Resolver).Resolve(t.Context(), s); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want an error that names %s", err, name)
		}
	}
}

func TestJobsThatStartTogetherFetchOnce(t *testing.T) {
	t.Parallel()
	store("shared", "value")
	var r Resolver
	var jobs sync.WaitGroup
	for range 50 {
		jobs.Go(func() { want(t, &r, config.Secret{Secret: "shared"}, "value") })
	}
	jobs.Wait()
	if reads := store("shared", ""); reads != 1 {
		t.Errorf("%d reads, want 1", reads)
	}
}

func TestRotationIsSeenAndAFailedRefreshKeepsTheLastValue(t *testing.T) {
	t.Parallel()
	r, s := new(Resolver), config.Secret{Secret: "rotated"}
	age := func() { r.entry(s.Secret).expires = time.Now() }
	store(s.Secret, "first")
	want(t, r, s, "first")
	store(s.Secret, "second")
	want(t, r, s, "first")
	age()
	want(t, r, s, "second")

	store(s.Secret, "")
	age()
	want(t, r, s, "second")
	want(t, r, s, "second")
	if reads := store(s.Secret, ""); reads != 1 {
		t.Errorf("%d reads while failing, want 1", reads)
	}
}
