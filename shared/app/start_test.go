package app_test

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

var (
	smallEcho = job.Request{Kind: "echo", Input: json.RawMessage("1")}
	largeEcho = job.Request{Kind: "echo", Input: kit.Encode(strings.Repeat("large ", 5000))}
)

// serve gives the API, and then why Serve has ended.
func serve(t *testing.T, settings config.Settings) (kit.Client, <-chan error) {
	sluice, listener, ended := kit.Must(app.New(settings)), kit.Must(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), kit.Patience/2)
	go func() {
		defer cancel()
		err := sluice.Serve(ctx, listener)
		_, _ = listener.Close(), sluice.Close()
		ended <- err
	}()
	return kit.Client{T: t, URL: "http://" + listener.Addr().String()}, ended
}

func wantRefusal(t *testing.T, ended <-chan error, says ...string) {
	t.Helper()
	err := kit.Receive(t, "Serve to end", ended)
	for _, text := range says {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want a refusal that says %q", err, text)
		}
	}
}

func wantRefusedStart(t *testing.T, settings config.Settings, says ...string) {
	t.Helper()
	_, ended := serve(t, settings)
	wantRefusal(t, ended, says...)
}

func wantWorking(t *testing.T, settings config.Settings, request job.Request) *testapp.Server {
	t.Helper()
	server := testapp.Start(t, settings)
	server.Await(server.Submit(request).ID, job.Done)
	return server
}

func TestRedisThatCanLoseJobsIsRefusedUnlessThatIsAccepted(t *testing.T) {
	t.Parallel()
	hidden := []string{"--rename-command", "CONFIG", ""}
	for name, c := range map[string]struct{ args, says []string }{
		"stock":           {nil, []string{"set appendonly to yes"}},
		"evicting":        {[]string{"--appendonly", "yes", "--maxmemory-policy", "allkeys-lru"}, []string{"set maxmemory-policy to noeviction"}},
		"both":            {[]string{"--maxmemory-policy", "volatile-lru"}, []string{"appendonly", "noeviction"}},
		"managed, evicts": {append([]string{"--maxmemory-policy", "volatile-lru"}, hidden...), []string{"noeviction"}},
		"with a log":      {[]string{"--appendonly", "yes"}, nil},
		"managed":         {hidden, nil},
		"silent":          {append([]string{"--maxmemory-policy", "volatile-lru", "--rename-command", "INFO", ""}, hidden...), nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := testapp.SettingsOn(t, kit.StartRedis(t, c.args...).URL())
			if settings.AcceptLoss = false; c.says != nil {
				wantRefusedStart(t, settings, append(c.says, "SLUICE_ACCEPT_LOSS=true")...)
				sluice := kit.Must(app.New(settings))
				defer sluice.Close()
				if _, err := sluice.Submit(t.Context(), smallEcho); err == nil {
					t.Error("Submit has accepted a job")
				}
				settings.AcceptLoss = true
			}
			wantWorking(t, settings, smallEcho)
		})
	}
}

func TestRedisThatIsDownAtTheStartIsCheckedWhenItComes(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedis(t)
	redis.Kill()
	settings := testapp.SettingsOn(t, redis.URL())
	patient, _ := serve(t, settings)
	settings.AcceptLoss = false
	strict, ended := serve(t, settings)
	for _, api := range []kit.Client{patient, strict} {
		api.Do(http.MethodPost, "/v1/jobs", smallEcho).Refused(http.StatusServiceUnavailable)
	}
	kit.Check(t, redis.Restart())
	wantRefusal(t, ended, "appendonly")
	patient.Patient = true
	patient.Await(patient.Submit(smallEcho).ID, job.Done)
}

func TestRedisUserWithoutChannelsIsRefusedAndTheDocumentedOneWorks(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedis(t)
	admin := kit.Connect(t, redis.URL())
	settings := testapp.SettingsOn(t, "redis://sluice:PASSWORD@"+redis.Addr())
	kit.Check(t, admin.ACLSetUser(t.Context(), "sluice", "on", ">PASSWORD", "~*", "+@all").Err())
	wantRefusedStart(t, settings, "PUBLISH", "&{sluice}:*")

	rules := strings.Fields(kit.Blocks(kit.Read("docs/reference/configuration.md"), "redis")[0])[3:]
	kit.Check(t, admin.ACLSetUser(t.Context(), "sluice", append([]string{"reset"}, rules...)...).Err(), admin.ACLLogReset(t.Context()).Err())
	server := wantWorking(t, settings, largeEcho)
	server.Do(http.MethodGet, "/v1/jobs/"+server.Submit(`{"kind": "echo", "input": 1, "delay": "200ms"}`).ID+"?wait=20s", nil).Want(http.StatusOK)
	settings.AcceptLoss = false
	wantRefusedStart(t, settings, "appendonly")
	for _, refused := range kit.Must(admin.ACLLog(t.Context(), 100).Result()) {
		t.Errorf("the user was refused %s", refused.Object)
	}
}

func TestBlobStoreOfAnotherPlaceIsRefusedUntilTheBlobsAreThere(t *testing.T) {
	t.Parallel()
	first := testapp.Settings(t)
	server := testapp.Start(t, first)
	server.Pause("echo", true)
	id := server.Submit(largeEcho).ID
	server.Stop()

	second := first
	second.DataDir = filepath.Join(t.TempDir(), "other")
	wantRefusedStart(t, second, "SLUICE_DATA="+second.DataDir+" is not", first.DataDir)
	kit.Check(t, os.Rename(first.DataDir, second.DataDir))
	wantRefusedStart(t, first, "is not this Redis's blob store")
	server = testapp.Start(t, second)
	server.Pause("echo", false)
	server.Await(id, job.Done)
	server.Stop()

	kit.Check(t, os.RemoveAll(second.DataDir))
	wantRefusedStart(t, first, second.DataDir, "SET {sluice}:blob_store lost")
	kit.Check(t, kit.Connect(t, first.RedisURL).Set(t.Context(), "{sluice}:blob_store", "lost", 0).Err())
	wantWorking(t, first, largeEcho)

	// A new Redis may take over a folder that has been another's.
	first.RedisURL = testapp.AnyRedis(t)
	wantWorking(t, first, largeEcho)
}

func TestOfTwoFoldersThatStartTogetherOneIsRefused(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	_, one := serve(t, settings)
	settings.DataDir = t.TempDir()
	_, other := serve(t, settings)
	var err error
	select {
	case err = <-one:
	case err = <-other:
	}
	if err == nil || !strings.Contains(err.Error(), "is not this Redis's blob store") {
		t.Errorf("got %v", err)
	}
}

func TestServerWithoutAKeyRefusesAPublicAddress(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.PublicURL = "https://jobs.example.com"
	wantRefusedStart(t, settings, "SLUICE_PUBLIC_URL", "SLUICE_ADMIN_KEY")
	settings.AdminKey = "fifteen-letters"
	if _, err := app.New(settings); err == nil || !strings.Contains(err.Error(), "16 characters") {
		t.Errorf("a short key gives %v", err)
	}
	settings.AdminKey += "!"
	wantWorking(t, settings, smallEcho)
	settings.AdminKey, settings.PublicURL = "", "http://localhost:9000"
	wantWorking(t, settings, smallEcho)
}
