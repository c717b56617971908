package sandbox

import (
	"bytes"
	"context"
	"slices"
)

// RollCA takes the next of the three steps in which a cluster replaces its CA:
//
//  1. The cluster trusts a new CA in addition to the old one.
//  2. It serves and signs with the new CA.
//  3. It stops trusting the old CA.
//
// Each step restarts the control plane and replaces CA, Config and Kubeconfig,
// so nothing else may use the Cluster in the meantime.
func (c *Cluster) RollCA(ctx context.Context) (err error) {
	switch {
	case c.nextCA != nil: // step 2
		c.authority, c.nextCA = c.nextCA, nil
	case !bytes.Equal(c.CA, c.authority.cert): // step 3
		c.CA = c.authority.cert
	default: // step 1
		if c.nextCA, err = newAuthority(c.Name + "-next-ca"); err != nil {
			return err
		}
		c.CA = slices.Concat(c.CA, c.nextCA.cert)
	}
	c.controllerManager.Kill()
	c.apiServer.Kill()
	if err := c.writeCAFiles(); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.startControllerManager(ctx)
}
