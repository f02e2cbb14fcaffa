// Package nvsentinel speaks NVSentinel's gRPC interface for health events, as a
// connector and as a monitor.
package nvsentinel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/gpuwarden/gpuwarden/internal/nvsentinel/datamodels"
)

// Handler takes one batch. Its error should carry a gRPC status.
type Handler func(context.Context, []*datamodels.HealthEvent) error

type connector struct {
	datamodels.UnimplementedPlatformConnectorServer
	handle Handler
}

func (c connector) HealthEventOccurredV1(ctx context.Context, batch *datamodels.HealthEvents) (*emptypb.Empty, error) {
	if err := c.handle(ctx, batch.GetEvents()); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, nil
}

// Listen makes a Unix socket that only this user can connect to. It replaces one
// that a dead process left, and nothing else.
func Listen(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			return nil, errors.Join(fmt.Errorf("another program is serving %s", path), conn.Close())
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve answers monitors until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handle Handler) error {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxBatchBytes), grpc.MaxConcurrentStreams(16))
	datamodels.RegisterPlatformConnectorServer(server, connector{handle: handle})
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
