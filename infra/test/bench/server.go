package main

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// server is a built command on a folder.
type server struct {
	kit.Client
	command, env []string
	dataDir      string
	port         *kit.Port
	process      *exec.Cmd
}

// newServer does not start it.
func newServer(command []string, dataDir string, env ...string) (*server, error) {
	port, err := kit.ReservePort()
	if err != nil {
		return nil, err
	}
	env = kit.Environment(append(env, "SLUICE_DATA="+dataDir, "SLUICE_ADDR="+port.Addr)...)
	return &server{Client: kit.Client{URL: "http://" + port.Addr}, command: command, env: env, dataDir: dataDir, port: port}, nil
}

// restart kills it if it runs, and gives the time from its start until it answers from its data.
func (s *server) restart() (time.Duration, error) {
	s.kill()
	s.process = exec.Command(s.command[0], s.command[1:]...)
	s.process.Env = s.env
	began := time.Now()
	err := s.process.Start()
	for err == nil && s.Call(http.MethodGet, "/v1/queues", nil, nil) != nil {
		if time.Sleep(5 * time.Millisecond); time.Since(began) > kit.Patience {
			err = errors.New("the server does not answer")
		}
	}
	return time.Since(began), err
}

func (s *server) kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
}

func (s *server) close() {
	s.kill()
	s.port.Release()
}

// ownRedis is a running server with a Redis of its own.
type ownRedis struct {
	*server
	store *kit.Redis
	admin *redis.Client
}

// startConfigured gives the server a configuration file and fresh data, both under dir.
func startConfigured(command []string, dir, config string, env ...string) (ownRedis, error) {
	configPath := filepath.Join(dir, "sluice.yaml")
	data, err := os.MkdirTemp(dir, "data")
	if err = cmp.Or(err, os.WriteFile(configPath, []byte(config), 0o600)); err != nil {
		return ownRedis{}, err
	}
	return startOwnRedis(command, data, append(env, "SLUICE_CONFIG="+configPath)...)
}

func startOwnRedis(command []string, dataDir string, env ...string) (s ownRedis, err error) {
	if s.store, err = kit.LaunchRedis(); err != nil {
		return s, err
	}
	if s.server, err = newServer(command, dataDir, append(env, "REDIS_URL="+s.store.URL())...); err != nil {
		s.store.Stop()
		return s, err
	}
	s.admin = redis.NewClient(&redis.Options{Addr: s.store.Addr()})
	if _, err = s.restart(); err != nil {
		s.close()
	}
	return s, err
}

func (s ownRedis) close() {
	s.server.close()
	s.admin.Close()
	s.store.Stop()
}

// withEarlier gives a comparison a folder, and the commands of an earlier build and of this one. The first is the last release unless one is given.
func withEarlier(earlier string, runs int, compare func(dir string, before, now []string, runs int) error) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	before := strings.Fields(earlier)
	if earlier == "" {
		before, err = []string{filepath.Join(dir, "released")}, cmp.Or(kit.UnpackReleased(dir), kit.BuildReleasedServer(dir))
	}
	if err = cmp.Or(err, kit.Build(dir, "./infra/sluice")); err != nil {
		return err
	}
	return compare(dir, before, []string{filepath.Join(dir, "sluice"), "serve"}, runs)
}
