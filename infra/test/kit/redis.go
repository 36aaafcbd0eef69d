package kit

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNoRedis says that no server is on PATH, and how to get one.
var ErrNoRedis = errors.New("needs redis-server: apt-get install redis-server")

// Redis is a real Redis or Valkey server on a loopback port, with a folder of its own. Its
// methods are not safe for concurrent use, Addr and URL aside.
type Redis struct {
	program string
	args    []string
	port    *Port
	dir     string
	process *os.Process
	exited  chan struct{}
}

// RedisProgram is the path of redis-server, or else of valkey-server, or else empty.
func RedisProgram() string {
	redis, _ := exec.LookPath("redis-server")
	valkey, _ := exec.LookPath("valkey-server")
	return cmp.Or(redis, valkey)
}

// LaunchRedis runs a server and waits until it answers.
// It saves nothing unless args, which are the server's own, say so.
func LaunchRedis(args ...string) (*Redis, error) {
	r := &Redis{program: RedisProgram(), args: args}
	if r.program == "" {
		return nil, ErrNoRedis
	}
	var err error
	if r.port, err = ReservePort(); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "sluice-redis-"); err == nil {
		err = r.Restart()
	}
	if err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// StartRedis starts a server that stops with the test, or skips the test.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r, err := LaunchRedis(args...)
	if errors.Is(err, ErrNoRedis) {
		t.Skip(err)
	}
	Check(t, err)
	t.Cleanup(r.Stop)
	return r
}

// Addr is the server's host and port.
func (r *Redis) Addr() string { return r.port.Addr }

// URL is a value for REDIS_URL.
func (r *Redis) URL() string { return "redis://" + r.Addr() }

// Kill ends the server with no chance to save, and keeps its folder.
func (r *Redis) Kill() {
	if r.process != nil {
		_ = r.process.Kill()
		<-r.exited
		r.process = nil
	}
}

// Stop kills the server and removes its folder.
func (r *Redis) Stop() {
	r.Kill()
	r.port.Release()
	_ = os.RemoveAll(r.dir)
}

// Restart kills the server if it runs, and starts it on the same port and folder.
func (r *Redis) Restart() error {
	r.Kill()
	log, err := os.Create(filepath.Join(r.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(r.program, append([]string{"--bind", "127.0.0.1", "--port", r.port.Number, "--dir", r.dir, "--save", ""}, r.args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	r.process, r.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	for timeout := time.After(time.Minute); !r.answers(); {
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s exited:\n%s", r.program, output)
		case <-timeout:
			r.Kill()
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s did not answer in a minute:\n%s", r.program, output)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// answers takes a demand for a password as an answer, and LOADING as none.
func (r *Redis) answers() bool {
	conn, err := net.DialTimeout("tcp", r.Addr(), time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n"))
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(line, "+PONG") || strings.HasPrefix(line, "-NOAUTH")
}

// Connect gives a client of the Redis at url, which closes with the test.
func Connect(t testing.TB, url string) *redis.Client {
	options := Must(redis.ParseURL(url))
	options.ReadTimeout = Patience
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// ClusterArgs are for a Redis that FormCluster then makes a cluster of one.
func ClusterArgs(t testing.TB) []string {
	return []string{"--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port", HoldPort(t).Number}
}

// FormCluster gives the Redis at url every slot.
func FormCluster(t testing.TB, url string) {
	client := Connect(t, url)
	Check(t, client.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err())
	Eventually(t, "the cluster is up", func() bool { return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
}

// TickAt makes every schedule of the default namespace due at a time, which no cron expression could say to the second.
func TickAt(t testing.TB, client *redis.Client, at time.Time) {
	t.Helper()
	const schedules = "{sluice}:schedules"
	for _, key := range client.ZRange(t.Context(), schedules, 0, -1).Val() {
		Check(t, client.ZAdd(t.Context(), schedules, redis.Z{Score: float64(at.UnixMilli()), Member: key}).Err())
	}
}
