package outbound

import (
	"net/netip"
	"slices"
	"syscall"

	"code.dny.dev/ssrf"

	"github.com/sluiceq/sluice/shared/job"
)

// guard decides which addresses a job's URL may reach. It sees the address
// that is being dialled, so no DNS answer or redirect gets around it.
type guard struct {
	allow  []netip.Prefix
	public *ssrf.Guardian
}

func newGuard(allow []netip.Prefix) guard { return guard{allow: allow, public: ssrf.New()} }

func (g guard) control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !g.permits(target.Addr()) {
		// The address is left out: it would tell a tenant what internal names resolve to.
		return job.Permanent(job.Errorf("address_refused",
			"the URL leads to a private or reserved address; to allow it, add its range to SLUICE_ALLOW_NETS"))
	}
	return nil
}

func (g guard) permits(addr netip.Addr) bool {
	// An IPv4 address in IPv6 form is judged as the IPv4 address that it reaches.
	addr = addr.WithZone("").Unmap()
	if ssrf.IPv6NAT64Prefix.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	allowed := slices.ContainsFunc(g.allow, func(p netip.Prefix) bool { return p.Contains(addr) })
	return allowed || g.public.SafeAddr(addr) == nil
}
