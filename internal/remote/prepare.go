package remote

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
)

// Preparation is what a login needs before its clock starts.
type Preparation struct {
	// Waited is the time that it took. Warning is set if a certificate still holds, but could not be renewed.
	Waited  time.Duration
	Warning string
	// Release must follow the login. It may be called again.
	Release func()
}

// Prepare waits for any one-time codes, and has the credentials renewed if they are due. None of its errors is the cluster's.
func (c *Cluster) Prepare(ctx context.Context, node Node) (Preparation, error) {
	began := time.Now()
	var releases []func()
	release := sync.OnceFunc(func() {
		for _, release := range releases {
			release()
		}
	})
	if c.access == nil || !c.access.login.NeedsPreparing() {
		return Preparation{Release: release}, nil
	}
	for _, hop := range c.access.hops {
		if hop.codes == nil {
			continue
		}
		server := node.String()
		if hop != c.access.loginHop() {
			server = jumpName(hop)
		}
		releaseCode, err := hop.codes.await(ctx, c.backoff.memory, server)
		if err != nil {
			release()
			return Preparation{}, err
		}
		releases = append(releases, releaseCode)
	}
	warning, err := c.access.Renew(ctx)
	if err != nil {
		release()
	}
	return Preparation{Waited: time.Since(began), Warning: warning, Release: release}, err
}

func jumpName(jump *hop) string { return "the jump host " + jump.Short(address.SSHPort) }

// Renew runs the command of each host whose key or certificate is missing or near its end.
func (a *Access) Renew(ctx context.Context) (warning string, _ error) {
	for _, host := range a.login.Hosts() {
		own, err := Renew(ctx, host)
		if err != nil {
			failure := fault.From(err)
			failure.Phase = phaseAuth
			return "", failure
		}
		warning = cmp.Or(warning, own)
	}
	return warning, nil
}

// Renew is Access.Renew for one host.
func Renew(ctx context.Context, host config.SSHHost) (warning string, _ error) {
	return host.Renewal.Ensure(ctx, func() (time.Time, error) { return endOf(host) })
}

// endOf is when a host's certificate expires, or zero for a plain key.
func endOf(host config.SSHHost) (end time.Time, _ error) {
	host = withDefaults(host)
	id, err := loadIdentity(host)
	if err != nil || id.certificate == nil {
		return end, err
	}
	from, until, expires := validity(id.certificate)
	if expires && time.Now().Before(from) {
		return end, errors.New("the certificate is not valid before " + from.UTC().Format(time.RFC3339) + "; check this host's clock")
	}
	if expires {
		end = until
	}
	return end, nil
}
