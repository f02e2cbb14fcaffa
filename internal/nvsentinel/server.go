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

// service is the generated service, but for how a batch is decoded.
func service(handle Handler) *grpc.ServiceDesc {
	described := datamodels.PlatformConnector_ServiceDesc
	described.Methods = []grpc.MethodDesc{{
		MethodName: described.Methods[0].MethodName,
		Handler: func(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			// A message with no fields keeps all that it is sent, as unknown ones.
			var raw emptypb.Empty
			if err := receive(&raw); err != nil {
				return nil, err
			}
			events, err := DecodeBatch(raw.ProtoReflect().GetUnknown())
			if err != nil {
				return nil, err
			}
			return &emptypb.Empty{}, handle(ctx, events)
		},
	}}
	return &described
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
	server.RegisterService(service(handle), nil)
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
