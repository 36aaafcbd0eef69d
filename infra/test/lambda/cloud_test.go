//go:build linux

package lambda

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
)

const (
	adminKey      = "local-admin-key-1234" // as in the sample events
	llmKey        = "an-llm-key"
	redisPassword = "a-redis-password"
)

// cloud stands in for Lambda's Invoke API, Secrets Manager, CloudFormation and S3. It gives
// each function only the variables, timeout and memory size that template.yaml does.
type cloud struct {
	t        *testing.T
	url      string
	dir      string
	settings map[string]string
	services *http.ServeMux
	stacks   fakeaws.CloudFormation
	// host, if set, runs the functions in the emulator's place.
	host *lambdahost.Host
	// cold runs what sam build made, in a new sandbox for each invocation, as sam local does.
	cold bool

	mu        sync.Mutex
	stopped   bool
	sandboxes []*sandbox
	busy      map[*sandbox]bool
	calls     map[string]bool // such as "Api invokes Dispatcher"
	events    sync.WaitGroup
}

func newCloud(t *testing.T, settings map[string]string) *cloud {
	kit.Check(t, build())
	c := &cloud{t: t, dir: t.TempDir(), settings: settings, busy: map[*sandbox]bool{}, calls: map[string]bool{}}
	blobs := s3mem.New()
	kit.Check(t, blobs.CreateBucket("blobs"))
	mux := http.NewServeMux()
	mux.HandleFunc("POST /2015-03-31/functions/{name}/invocations", c.serveInvoke)
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") == "" {
			c.serveSecret(w, r)
		} else {
			c.stacks.ServeHTTP(w, r)
		}
	})
	mux.Handle("/", gofakes3.New(blobs).Server())
	c.services, c.url = mux, kit.Serve(t, mux.ServeHTTP)
	t.Cleanup(c.stop)
	return c
}

// likeElastiCache starts a Redis with a password, a memory limit and no CONFIG.
func likeElastiCache(t *testing.T, more ...string) *kit.Redis {
	return kit.StartRedis(t, append([]string{"--requirepass", redisPassword, "--maxmemory", "384mb", "--rename-command", "CONFIG", ""}, more...)...)
}

// deployed has the settings that the stack gives, and then those in more.
func deployed(t *testing.T, more map[string]string) *cloud {
	settings := map[string]string{
		"REDIS_PASSWORD_SECRET": "redis", "SLUICE_ADMIN_KEY_SECRET": "admin", "SLUICE_BUCKET": "blobs", "SLUICE_NAMESPACE": "sluice-queue-82d2fa45",
		"SLUICE_DISPATCHER_FUNCTION": "Dispatcher", "SLUICE_WORKER_FUNCTION": "Worker", "SLUICE_CPU_WORKER_FUNCTION": "CpuWorker",
	}
	if maps.Copy(settings, more); settings["REDIS_URL"] == "" {
		settings["REDIS_URL"] = likeElastiCache(t).URL()
	}
	return newCloud(t, settings)
}

// samLocal has the settings that docs/guides/sam.md exports, and then those in more.
func samLocal(t *testing.T, more map[string]string) *cloud {
	needsSAM(t)
	_, err := samBuild()
	kit.Check(t, err)
	redis := kit.StartRedis(t, strings.Fields(samPage(t, `docker run .* valkey-server (.*)`)[0][1])...)
	settings := map[string]string{}
	for assignment := range strings.FieldsSeq(samPage(t, `export (.*)`)[0][1]) {
		name, value, _ := strings.Cut(assignment, "=")
		settings[name] = value
	}
	settings["REDIS_URL"] = strings.Replace(settings["REDIS_URL"], "sluice-redis:6379", redis.Addr(), 1)
	if !strings.HasPrefix(settings["REDIS_URL"], "redis://127.0.0.1:") {
		t.Fatalf("docs/guides/sam.md exports the REDIS_URL %q, which is not its container's", settings["REDIS_URL"])
	}
	maps.Copy(settings, more)
	c := newCloud(t, settings)
	c.cold = true
	return c
}

func (c *cloud) environment(function, dir string) []string {
	type properties struct {
		Timeout     int `yaml:"Timeout"`
		MemorySize  int `yaml:"MemorySize"`
		Environment struct {
			Variables map[string]string `yaml:"Variables"`
		} `yaml:"Environment"`
	}
	var template struct {
		Globals   map[string]properties `yaml:"Globals"`
		Resources map[string]struct {
			Properties properties `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	if err := yaml.Unmarshal([]byte(kit.Read("template.yaml")), &template); err != nil {
		panic(err)
	}
	own := template.Resources[function].Properties
	variables := template.Globals["Function"].Environment.Variables
	maps.Copy(variables, own.Environment.Variables)
	variables["SLUICE_DATA"] = filepath.Join(dir, "data") // each container has its own /tmp
	if function == "Dispatcher" || function == "Reaper" {
		variables["SLUICE_DEPLOYED_AT"], variables["SLUICE_STACK"] = "", "" // Only the stack has them.
	}
	env := []string{
		"AWS_LAMBDA_FUNCTION_NAME=" + function, fmt.Sprint("AWS_LAMBDA_FUNCTION_TIMEOUT=", own.Timeout), fmt.Sprint("AWS_SAM_LOCAL=", c.cold),
		fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", own.MemorySize),
		"AWS_ACCESS_KEY_ID=" + function, "AWS_SECRET_ACCESS_KEY=dummy", "AWS_REGION=us-east-1",
		"AWS_ENDPOINT_URL=" + c.url, "AWS_EC2_METADATA_DISABLED=true", "SSL_CERT_FILE=" + c.settings["SSL_CERT_FILE"],
	}
	for name, value := range variables {
		if set, ok := c.settings[name]; ok {
			value = set
		}
		env = append(env, name+"="+value)
	}
	return env
}

func (c *cloud) acquire(function string) (*sandbox, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil, errors.New("the test is over")
	}
	for _, s := range c.sandboxes {
		if s.function == function && !c.busy[s] {
			c.busy[s] = true
			return s, nil
		}
	}
	dir := kit.Must(os.MkdirTemp(c.dir, function))
	bootstrap := filepath.Join(binaries, mains[function])
	if c.cold {
		bootstrap = filepath.Join(samBuilt(function), "bootstrap")
	}
	s, err := startSandbox(function, bootstrap, dir, c.environment(function, dir))
	if err == nil {
		c.sandboxes, c.busy[s] = append(c.sandboxes, s), true
	}
	return s, err
}

func (c *cloud) tryInvoke(function string, event []byte) ([]byte, error) {
	if c.host != nil {
		return c.host.Invoke(function, event)
	}
	s, err := c.acquire(function)
	if err != nil {
		return nil, err
	}
	reply, err := s.invoke(event)
	if err != nil || c.cold {
		s.stop()
		return reply, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy[s] = false
	return reply, nil
}

// invoke decodes the function's reply into out.
func (c *cloud) invoke(function, event string, out any) {
	c.t.Helper()
	reply, err := c.tryInvoke(function, []byte(event))
	if err == nil {
		err = json.Unmarshal(reply, out)
	}
	if err != nil {
		c.t.Fatalf("%v\n%s", err, reply)
	}
}

func (c *cloud) sandboxesOf(function string) (found []*sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sandboxes {
		if s.function == function {
			found = append(found, s)
		}
	}
	return found
}

// record notes a call under its access key, which is the caller's name.
func (c *cloud) record(r *http.Request, what string) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	caller, _, _ := strings.Cut(credential, "/")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[caller+" "+what] = true
}

func (c *cloud) serveInvoke(w http.ResponseWriter, r *http.Request) {
	function, event := r.PathValue("name"), kit.Must(io.ReadAll(r.Body))
	c.record(r, "invokes "+function)
	if mode := r.Header.Get("X-Amz-Invocation-Type"); mode != "Event" || mains[function] == "" {
		c.t.Errorf("%s was invoked as %q", function, mode)
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		// As on Lambda, nobody hears how an event ends.
		c.events.Go(func() { _, _ = c.tryInvoke(function, event) })
	}
	w.WriteHeader(http.StatusAccepted)
}

func (c *cloud) serveSecret(w http.ResponseWriter, r *http.Request) {
	var in struct{ SecretID string }
	_ = json.NewDecoder(r.Body).Decode(&in)
	c.record(r, "reads "+in.SecretID)
	secrets := map[string]string{"admin": adminKey, "redis": redisPassword, "llm": llmKey}
	_ = json.NewEncoder(w).Encode(map[string]string{"SecretString": secrets[in.SecretID]})
}

func (c *cloud) stop() {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	var stopping sync.WaitGroup
	for _, s := range c.sandboxes {
		if log := s.log(); c.t.Failed() {
			c.t.Logf("%s:\n%s", s.function, log)
		}
		stopping.Go(s.stop)
	}
	stopping.Wait()
	c.events.Wait()
}
