package sandbox

import (
	"bytes"
	"context"
	"slices"
)

// RollCA takes the next of the three steps in which a cluster changes its CA:
// it trusts a new one too, it serves and signs with that, it drops the old one.
// Each step restarts the control plane and renews CA, Config and Kubeconfig, so
// nothing else may use the Cluster meanwhile.
func (c *Cluster) RollCA(ctx context.Context) (err error) {
	switch {
	case c.successor != nil:
		c.authority, c.successor = c.successor, nil
	case !bytes.Equal(c.CA, c.authority.cert):
		c.CA = c.authority.cert
	default:
		if c.successor, err = newAuthority(c.Name + "-next-ca"); err != nil {
			return err
		}
		c.CA = slices.Concat(c.CA, c.successor.cert)
	}
	c.controllerManager.Kill()
	c.apiServer.Kill()
	if err := c.writeCertified(); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.startControllerManager(ctx)
}
