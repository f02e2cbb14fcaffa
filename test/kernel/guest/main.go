// Command guest is the init of the virtual machine in which test/kernel runs the
// agent. The machine has no network, so it reaches the test over serial ports.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/rpc"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// marker is on the command line of the test's kernel, and of no other.
	marker = "gpuwarden.guest=1"
	// apiAddress is where the agent finds the test's API server.
	apiAddress = "127.0.0.1:8001"
)

func main() { log.Fatal(run()) }

func run() error {
	cmdline, err := os.ReadFile("/proc/cmdline")
	// Only a fresh machine's init finds no /proc.
	if errors.Is(err, os.ErrNotExist) && os.Getpid() == 1 {
		if err = unix.Mount("proc", "/proc", "proc", 0, ""); err == nil {
			cmdline, err = os.ReadFile("/proc/cmdline")
		}
	}
	if err := errors.Join(err, mayRun(os.Getpid(), string(cmdline))); err != nil {
		return err
	}

	if err := errors.Join(unix.Mount("dev", "/dev", "devtmpfs", 0, ""), raiseLoopback(), rpc.RegisterName("Guest", &remote{})); err != nil {
		return err
	}
	listener, listenErr := net.Listen("tcp", apiAddress)
	api, apiErr := openPort("/dev/ttyS1")
	control, controlErr := openPort("/dev/ttyS2")
	if err := errors.Join(listenErr, apiErr, controlErr); err != nil {
		return err
	}
	// Bytes that came before this one would have been lost or echoed.
	if _, err := control.WriteString("!"); err != nil {
		return err
	}
	go rpc.ServeConn(control)
	return http.Serve(listener, proxyOver(api))
}

// mayRun keeps made-up faults out of the log of any real machine.
func mayRun(pid int, cmdline string) error {
	if pid != 1 || !slices.Contains(strings.Fields(cmdline), marker) {
		return fmt.Errorf("refusing to run: this writes to the kernel log, so it must be pid 1 of a kernel booted with %s", marker)
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// port is a serial port as a [net.Conn].
type port struct{ *os.File }

func (p port) LocalAddr() net.Addr  { return &net.UnixAddr{Name: p.Name()} }
func (p port) RemoteAddr() net.Addr { return p.LocalAddr() }

func openPort(path string) (port, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err == nil {
		_, err = term.MakeRaw(int(file.Fd()))
	}
	return port{file}, err
}

// proxyOver sends all requests down one connection, which takes HTTP/2.
func proxyOver(conn net.Conn) http.Handler {
	transport := &http.Transport{
		Protocols: new(http.Protocols), MaxConnsPerHost: 1,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "test"})
	proxy.Transport = transport
	return proxy
}
