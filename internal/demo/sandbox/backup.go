package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup is a copy of a cluster's etcd data, to be passed to Restore.
type Backup struct{ dir string }

// Backup copies the cluster's etcd without interrupting it.
func (c *Cluster) Backup() (Backup, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dir, err := os.MkdirTemp(c.Dir, "backup-")
	if err == nil {
		err = c.etcd.copyTo(dir)
	}
	if err != nil {
		return Backup{}, fmt.Errorf("back up cluster %s: %w", c.Name, err)
	}
	return Backup{dir}, nil
}

// Restore returns the cluster to a backup, with the UIDs and resource versions
// that it had then. It restarts the whole control plane on the same address,
// and waits until that is ready.
func (c *Cluster) Restore(ctx context.Context, backup Backup) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range []*Process{c.controllerManager, c.apiServer} {
		if process != nil {
			process.Kill()
		}
	}
	c.controllerManager, c.apiServer = nil, nil
	if err := c.etcd.stop(); err != nil {
		return err
	}
	if c.etcd, err = startEtcd(ctx, c.path("etcd-data"), c.path("etcd.log"), backup.dir); err != nil {
		return fmt.Errorf("restore cluster %s: %w", c.Name, err)
	}
	if err := c.startAPIServer(ctx); err != nil {
		return fmt.Errorf("restore cluster %s: %w", c.Name, err)
	}
	return c.startControllerManager(ctx)
}

// copyTo writes a data folder that etcd can start from. The database is copied
// before the write-ahead log, because etcd can replay a log that is ahead of
// its database, but not the reverse.
func (e *etcd) copyTo(dir string) error {
	const database = "member/snap/db"
	backend := e.server.Server.Backend()
	backend.ForceCommit()
	snapshot := backend.Snapshot()
	defer snapshot.Close()

	if err := os.CopyFS(dir, os.DirFS(e.server.Config().Dir)); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, database))
	if err != nil {
		return err
	}
	_, err = snapshot.WriteTo(file)
	return errors.Join(err, file.Close())
}
