package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Root returns a path in the checkout.
func Root(parts ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", filepath.Join(parts...))
}

// Tool returns the path of something that make has built.
func Tool(parts ...string) string {
	return filepath.Join(os.Getenv(EnvTools), filepath.Join(parts...))
}

// Helm runs helm as the administrator, and returns its output.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, Tool("helm"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig,
		"HELM_CACHE_HOME="+c.path("helm"), "HELM_CONFIG_HOME="+c.path("helm"), "HELM_DATA_HOME="+c.path("helm"), "KUBECACHEDIR="+c.path("helm"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w\n%s", args[0], err, out)
	}
	return string(out), err
}

// InstallCRDs installs the CRDs in the given files, and waits until they are served.
func (c *Cluster) InstallCRDs(paths ...string) error {
	_, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{Paths: paths, ErrorIfPathMissing: true, MaxTime: 2 * time.Minute})
	return err
}

// InstallCertifications installs a CRD with the rules of NVCRE's.
func (c *Cluster) InstallCertifications() error {
	return c.InstallCRDs(Root("test", "cluster", "certification-crd.yaml"))
}

// StartJobSet runs the real JobSet controller, with its webhooks.
func (c *Cluster) StartJobSet() error {
	if err := c.InstallCRDs(Tool("jobset-config", "crd", "bases")); err != nil {
		return err
	}
	address, err := FreeAddress()
	if err != nil {
		return err
	}
	webhooks := envtest.WebhookInstallOptions{Paths: []string{Tool("jobset-config", "webhook", "manifests.yaml")}, LocalServingHost: "127.0.0.1"}
	webhooks.LocalServingPort = int(netip.MustParseAddrPort(address).Port())
	if err := webhooks.PrepWithoutInstalling(); err != nil {
		return err
	}
	defer os.RemoveAll(webhooks.LocalServingCertDir)
	config := fmt.Sprintf(`apiVersion: config.jobset.x-k8s.io/v1alpha1
kind: Configuration
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
webhook: {host: 127.0.0.1, port: %d, certDir: %q}
`, webhooks.LocalServingPort, c.path("jobset"))
	if err := errors.Join(
		os.CopyFS(c.path("jobset"), os.DirFS(webhooks.LocalServingCertDir)),
		os.WriteFile(c.path("jobset.yaml"), []byte(config), 0o600),
		c.Run(Tool("jobset"), "--config="+c.path("jobset.yaml"), "--zap-log-level=error"),
	); err != nil {
		return err
	}
	// Registered any sooner, the webhooks would refuse every pod.
	if err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil, nil
	}); err != nil {
		return fmt.Errorf("waiting for JobSet's webhooks: %w", err)
	}
	return webhooks.Install(c.Config)
}

// StartPyTorch runs Kubeflow's real PyTorchJob controller.
func (c *Cluster) StartPyTorch() error {
	if err := c.InstallCRDs(Tool("crds", "kubeflow.org_pytorchjobs.yaml")); err != nil {
		return err
	}
	return c.Run(Tool("pytorch"))
}
