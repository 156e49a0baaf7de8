package cluster

import (
	"context"
	"net"
)

// Serve runs a further server on a free loopback address, which it passes to args, and waits until it listens.
// It ends with stop or with the cluster.
func (c *Cluster) Serve(ctx context.Context, name, program string, args func(address string) []string) (address string, stop func(), err error) {
	if address, err = c.FreeAddress(); err != nil {
		return "", nil, err
	}
	p, err := c.run(name, program, args(address), nil)
	if err != nil {
		return "", nil, err
	}
	return address, p.kill, poll(ctx, name, func(ctx context.Context) error {
		if err := p.alive(); err != nil {
			return err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
