package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// etcd is a single member inside this process. It has no authentication, so it
// listens only on a socket that other users cannot reach.
type etcd struct {
	url       string
	socketDir string
	log       *os.File
	server    *embed.Etcd
}

// startEtcd starts etcd in dataDir, with a copy of the data in the folder backup.
// If backup is "", etcd starts empty.
func startEtcd(ctx context.Context, dataDir, logPath, backup string) (*etcd, error) {
	e := &etcd{}
	if err := e.start(ctx, dataDir, logPath, backup); err != nil {
		return nil, errors.Join(fmt.Errorf("etcd: %w", err), e.stop())
	}
	return e, nil
}

func (e *etcd) start(ctx context.Context, dataDir, logPath, backup string) (err error) {
	if err := os.RemoveAll(dataDir); err != nil {
		return err
	}
	if backup != "" {
		if err := os.CopyFS(dataDir, os.DirFS(backup)); err != nil {
			return err
		}
	}
	if e.log, err = openLog(logPath); err != nil {
		return err
	}
	// A socket's path is limited to about 100 bytes, and the state folder's path may be longer.
	if e.socketDir, err = os.MkdirTemp("", "spokelet-etcd-"); err != nil {
		return err
	}
	socket := url.URL{Scheme: "unix", Path: filepath.Join(e.socketDir, "socket")}
	e.url = "unix://" + socket.Path

	config := embed.NewConfig()
	config.Dir = dataDir
	config.ListenClientUrls = []url.URL{socket}
	config.AdvertiseClientUrls = []url.URL{socket}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	config.QuotaBackendBytes = 8 << 30
	// Even a single member waits for an election timeout before it serves, so keep that short.
	config.TickMs, config.ElectionMs = 20, 100
	// This is kubeadm's value. It keeps the API server's watch cache current.
	config.WatchProgressNotifyInterval = 5 * time.Second
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(encoder, e.log, zap.ErrorLevel)))

	if e.server, err = embed.StartEtcd(config); err != nil {
		return err
	}
	select {
	case <-e.server.Server.ReadyNotify():
		return nil
	case <-e.server.Server.StopNotify():
		return fmt.Errorf("stopped before it was ready: see %s", logPath)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *etcd) stop() error {
	if e.server != nil {
		e.server.Close()
	}
	err := os.RemoveAll(e.socketDir)
	if e.log != nil {
		err = errors.Join(err, e.log.Close())
	}
	return err
}
