// Package memredis runs an in-memory stand-in for Redis inside the process, and
// makes up for the ways in which it differs from a real server.
package memredis

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// Redis is a running stand-in on a loopback port.
type Redis struct {
	server *miniredis.Miniredis
	stop   chan struct{}
	// digests maps the SHA-1 of a script as sent to that of the script as stored.
	digests sync.Map
}

// Start starts one.
func Start() (*Redis, error) {
	running, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	r := &Redis{server: running, stop: make(chan struct{})}
	running.Server().SetPreHook(r.hideShebang)
	go r.passTime()
	return r, nil
}

// URL is a value for REDIS_URL.
func (r *Redis) URL() string { return "redis://" + r.server.Addr() }

// Close stops it, and its data is gone.
func (r *Redis) Close() {
	close(r.stop)
	r.server.Close()
}

// hideShebang turns a script's "#!lua" line, a syntax error to miniredis, into a comment.
func (r *Redis) hideShebang(_ *server.Peer, command string, args ...string) (handled bool) {
	if command == "EVAL" && len(args) > 0 && strings.HasPrefix(args[0], "#!") {
		sent := digest(args[0])
		args[0] = "--" + args[0]
		r.digests.Store(sent, digest(args[0]))
	} else if command == "EVALSHA" && len(args) > 0 {
		if stored, known := r.digests.Load(args[0]); known {
			args[0] = stored.(string)
		}
	}
	return false
}

func digest(script string) string {
	sum := sha1.Sum([]byte(script))
	return hex.EncodeToString(sum[:])
}

// passTime makes keys expire, which in miniredis they otherwise never do.
func (r *Redis) passTime() {
	for {
		select {
		case <-time.After(time.Second):
			r.server.FastForward(time.Second)
		case <-r.stop:
			return
		}
	}
}
