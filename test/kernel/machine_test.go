package kernel_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/rpc"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"

	"github.com/gpuwarden/gpuwarden/internal/kernellog"
	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

const (
	qemu = "qemu-system-x86_64"
	// envKernel names a kernel other than the one that .ci/run keeps in the cache.
	envKernel = "GPUWARDEN_KERNEL"
	// marker lets the guest run.
	marker = "gpuwarden.guest=1"
	// patience is for an emulated processor on a busy machine.
	patience = 5 * time.Minute
)

// machine is a virtual machine. Its node is named as the scenario's namespace.
type machine struct {
	*scenario.Scenario
	control net.Listener
	guest   *rpc.Client
}

func kernelImage(t *testing.T) string {
	t.Helper()
	cache, _ := os.UserCacheDir() // without one, the kernel is not found
	image := cmp.Or(os.Getenv(envKernel), filepath.Join(cache, "gpuwarden", "vmlinuz"))
	_, qemuErr := exec.LookPath(qemu)
	if _, err := os.Stat(image); err != nil || qemuErr != nil {
		t.Skipf("needs QEMU and an x86-64 kernel; run .ci/run, or install %s and set %s: %v", qemu, envKernel, errors.Join(qemuErr, err))
	}
	return image
}

// initramfs builds the guest's files. The binary under test will not do, since
// with the race detector it needs a C library.
var initramfs = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scenario.Shared.Dir, "guest") + "/"
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "./test/kernel/guest", "./cmd/gpuwarden")
	build.Dir, build.Env = cluster.Root(), append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the guest: %w\n%s", err, output)
	}
	var archive bytes.Buffer
	for _, name := range []string{"guest", "gpuwarden"} {
		program, err := os.ReadFile(dir + name)
		if err != nil {
			return "", err
		}
		addEntry(&archive, name, unix.S_IFREG|0o755, program)
	}
	addEntry(&archive, "proc", unix.S_IFDIR|0o755, nil)
	addEntry(&archive, "TRAILER!!!", 0, nil)
	return dir + "initramfs", os.WriteFile(dir+"initramfs", archive.Bytes(), 0o600)
})

// addEntry writes cpio's "newc" format.
func addEntry(archive *bytes.Buffer, name string, mode int, content []byte) {
	const links = 1
	archive.WriteString("070701")
	for _, field := range [13]int{1: mode, 4: links, 6: len(content), 11: len(name) + 1} {
		fmt.Fprintf(archive, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), content} {
		archive.Write(part)
		archive.Write(make([]byte, -archive.Len()&3))
	}
}

// powerOn starts a machine, with more words for its kernel's command line.
func powerOn(t *testing.T, words string) *machine {
	t.Helper()
	image := kernelImage(t)
	m := &machine{Scenario: scenario.New(t)}
	files, err := initramfs()
	m.Must(err)
	api := m.listen("api")
	m.control = m.listen("control")
	m.serveAPI(api)
	process, err := cluster.StartProcess(m.Log("gpuwarden-"+m.Namespace), nil, qemu,
		"-accel", "tcg", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot", "-m", "512", "-kernel", image, "-initrd", files,
		"-serial", "stdio", "-serial", "unix:"+api.Addr().String(), "-serial", "unix:"+m.control.Addr().String(),
		// By default the kernel drops all but the first few lines that user space writes.
		"-append", "rdinit=/guest console=ttyS0 loglevel=1 panic=-1 no_timer_check printk.devkmsg=on "+words)
	m.Must(err)
	t.Cleanup(process.Kill)
	return m
}

// boot returns a machine whose guest is ready, with no agent yet.
func boot(t *testing.T) *machine {
	t.Helper()
	m := powerOn(t, marker)
	conn, err := m.control.Accept()
	m.Must(err)
	m.Must(conn.SetDeadline(time.Now().Add(patience)))
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatalf("the guest did not start: %v\n%s", err, m.console())
	}
	m.guest = rpc.NewClient(conn)
	return m
}

func (m *machine) listen(name string) net.Listener {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(m.Dir, m.Namespace+"-"+name)})
	m.Must(err)
	m.Must(listener.SetDeadline(time.Now().Add(patience)))
	m.T.Cleanup(func() { listener.Close() })
	return listener
}

// serveAPI passes the guest's requests on to the API server.
func (m *machine) serveAPI(listener net.Listener) {
	target, err := url.Parse(m.Config.Host)
	m.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(m.Config)
	m.Must(err)
	server := &http.Server{Handler: proxy, Protocols: new(http.Protocols)}
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener) //nolint:errcheck // It returns only once it is closed.
	m.T.Cleanup(func() { server.Close() })
}

// console returns what the guest and its agents have printed.
func (m *machine) console() string {
	output, err := os.ReadFile(m.Log("gpuwarden-" + m.Namespace))
	m.Must(err)
	return string(output)
}

func (m *machine) call(method string, argument any) {
	m.T.Helper()
	m.Must(m.guest.Call("Guest."+method, argument, nil))
}

func (m *machine) write(lines ...string) { m.call("Write", lines) }

func (m *machine) startAgent(flags ...string) {
	m.call("Start", append(flags, "--node-name="+m.Namespace))
}

// records returns what the kernel's buffer holds.
func (m *machine) records() []kernellog.Record {
	m.T.Helper()
	var records []kernellog.Record
	m.Must(m.guest.Call("Guest.Read", struct{}{}, &records))
	return records
}
