package email

import (
	"slices"
	"sync"
	"time"
)

const (
	// idleFor outlasts the gaps in a run of mail. Servers wait far longer before they hang up.
	idleFor = 5 * time.Second
	// maxMailsASession is what strict servers allow.
	maxMailsASession = 100
)

// pool holds the sessions that are between two mails.
type pool struct {
	mu   sync.Mutex
	idle []*idleSession
}

type idleSession struct {
	*session
	since time.Time
	timer *time.Timer
}

// take gives the last one that was put back, so that those which are not needed run out. It may give nil.
func (p *pool) take() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	// No timer runs while a Lambda is frozen, and only the wall clock is sure to.
	if last < 0 || time.Now().Round(0).Sub(p.idle[last].since) > idleFor {
		return nil
	}
	taken := p.idle[last]
	p.idle = p.idle[:last]
	taken.timer.Stop()
	return taken.session
}

func (p *pool) putBack(used *session) {
	if used.mails++; used.mails >= maxMailsASession {
		used.quit()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := &idleSession{session: used, since: time.Now()}
	idle.timer = time.AfterFunc(idleFor, func() {
		if p.remove(idle) {
			idle.quit()
		}
	})
	p.idle = append(p.idle, idle)
}

func (p *pool) remove(idle *idleSession) (wasThere bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.Index(p.idle, idle)
	if at >= 0 {
		p.idle = slices.Delete(p.idle, at, at+1)
	}
	return at >= 0
}
