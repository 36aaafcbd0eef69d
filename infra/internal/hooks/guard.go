package hooks

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-lambda-go/cfn"
)

// Place is where a deployment keeps its data.
type Place struct {
	// Redis is the logical id of the stack's server, or the URL of the user's own.
	Redis string
	// Snapshot is what the stack's server started from, and Vpc is where it is.
	Snapshot, Vpc     string `json:",omitempty"`
	Namespace, Bucket string
}

// Guard fails a deploy that would leave the data behind. Redis and the functions
// depend on it, so they have not changed when it runs, and CloudFormation
// deletes nothing until every step has succeeded.
type Guard struct {
	To Place
	// From is the Redis that this deploy moves the data out of.
	From *Place `json:",omitempty"`
	// Reaper is this deployment's logical id for that function, and Reapers
	// lists it with those of the template's other deployments.
	Reaper  string
	Reapers []string
	// Unnamed lists what a new stack has not been told of its snapshot's data.
	Unnamed string `json:",omitempty"`
	// Abandon is the code with which a refusal is overruled.
	Abandon string `json:",omitempty"`
}

// guard gives a new id whenever Redis changes, which makes a last snapshot's name unique.
func (r request) guard(ctx context.Context) (id string, err error) {
	if r.RequestType == cfn.RequestDelete {
		return "", nil
	}
	var g Guard
	if err := r.properties(&g); err != nil {
		return "", err
	}
	if r.RequestType == cfn.RequestUpdate {
		// A refusal here would leave the stack stuck halfway back.
		if back, err := r.rollingBack(ctx); back || err != nil {
			return "", err
		}
	}
	now, err := r.deployedPlace(ctx, g)
	if err != nil {
		return "", fmt.Errorf("cannot tell where Sluice's data is, so nothing was changed: %w", err)
	}
	if now == nil {
		err = g.checkFirst()
	} else {
		err = g.checkChange(*now)
	}
	if err != nil || r.RequestType == cfn.RequestUpdate && now != nil && now.sameRedis(g.To) {
		return "", err
	}
	return strings.ToLower(rand.Text()[:8]), nil
}

func (g Guard) checkFirst() error {
	switch {
	case g.From != nil:
		return errors.New("move_from is set, but this stack has no Redis yet to move from")
	case g.To.Snapshot != "" && g.Unnamed != "":
		return fmt.Errorf("a new stack that starts from a snapshot must be given the %s of the stack that it was taken from. "+
			"This stack's namespace would be %s. See docs/guides/running.md", g.Unnamed, g.To.Namespace)
	}
	return nil
}

func (g Guard) checkChange(now Place) error {
	// kept is where the data must be for this deploy to keep it.
	kept := g.To
	if g.From != nil && !now.sameRedis(g.To) {
		kept = *g.From
	}
	if now.Vpc != kept.Vpc && now.Redis == kept.Redis && !now.isOwn() {
		return fmt.Errorf("a Redis cannot move from the VPC %s to %s. Start a new stack there from a snapshot: see docs/guides/running.md", now.Vpc, kept.Vpc)
	}
	var changes []string
	note := func(what, before, after string) {
		if before != after {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", what, cmp.Or(before, "none"), cmp.Or(after, "none")))
		}
	}
	if before, after := now.describe(), kept.describe(); before == after {
		note("Redis's logical id", now.server(), kept.server())
	} else {
		note("Redis", before, after)
	}
	note("the snapshot", now.Snapshot, kept.Snapshot)
	note("the namespace", now.Namespace, kept.Namespace)
	note("the bucket", now.Bucket, kept.Bucket)
	if len(changes) == 0 {
		return nil
	}
	// The code fits this one change, so one that is left in the options allows no other.
	code := fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, now.server(), now.Namespace, changes)))
	if g.Abandon == code {
		return nil
	}
	return fmt.Errorf("this deploy would leave Sluice's jobs, API keys and schedules behind, since it changes %s. "+
		"Undo that, or take the data along with move_from: see docs/guides/running.md. To give the data up, set abandon_data to %q",
		strings.Join(changes, ", and "), code)
}

func (p Place) isOwn() bool { return strings.Contains(p.Redis, "://") }

func (p Place) sameRedis(other Place) bool {
	return p.server() == other.server() && p.Snapshot == other.Snapshot
}

// server leaves out what can change about a URL while the data stays: its user, TLS and options.
func (p Place) server() string {
	_, rest, own := strings.Cut(p.Redis, "://")
	rest = rest[strings.LastIndex(rest, "@")+1:]
	address, err := url.Parse("//" + rest)
	if err != nil || !own {
		return cmp.Or(rest, p.Redis)
	}
	database := cmp.Or(address.Query().Get("db"), strings.Trim(address.Path, "/"), "0")
	return fmt.Sprintf("%s:%s/%s", strings.ToLower(address.Hostname()), cmp.Or(address.Port(), "6379"), database)
}

// redisID matches the logical id of a profile's server.
var redisID = regexp.MustCompile(`^(.*)(cheapest|replicated|durable|memorydb)Redis[0-9A-F]{8}$`)

func (p Place) describe() string {
	if match := redisID.FindStringSubmatch(p.Redis); match != nil {
		return "the profile " + match[2]
	}
	return p.server()
}
