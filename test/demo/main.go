// Command demo tells gpuwarden's story on a local cluster. Run it with 'make demo'.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster up until Ctrl-C")
	observe := flag.Bool("observe", false, "run gpuwarden in observe mode")
	flag.Parse()
	if err := run(*keep, *observe); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep, observe bool) error {
	// Piping the story into head must not end it before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println("Starting a real Kubernetes control plane on loopback. Only the GPUs and the kubelet are simulated.")
	world, err := scenario.Start(ctx)
	if err == nil {
		err = stage{ctx}.play(func(t scenario.T) {
			(&story{Scenario: world.Scenario(t, "default"), out: os.Stdout, observing: observe}).tell()
		})
	}
	if err == nil && keep {
		fmt.Printf("\nThe cluster stays up until Ctrl-C. In another terminal:\n\n  export KUBECONFIG=%s\n  %s status\n  kubectl get nodehealths,verdicts\n\n",
			world.Kubeconfig, os.Getenv(cluster.EnvBinary))
		go obey(world)
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		err = nil
	}
	fmt.Println("\nStopping the cluster.")
	return errors.Join(err, world.Stop(err != nil))
}

// obey breaks and reboots nodes as the user types.
func obey(world *scenario.World) {
	const help = "Type 'gpu-01 79' here to log that Xid on the node's first GPU, or 'gpu-01 reboot'."
	fmt.Println(help)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		name, action, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		node := world.Fleet.Node(name)
		switch code, err := strconv.Atoi(action); {
		case node == nil || len(node.GPUs) == 0 || err != nil && action != "reboot":
			fmt.Println(help)
		case err == nil:
			node.Log(node.GPUs[0].Xid(code, 0))
			fmt.Println(name, "logs:", node.GPUs[0].Xid(code, 0))
		default:
			node.Reboot(len(node.GPUs))
			fmt.Println(name, "has rebooted.")
		}
	}
}

// stage stands in for testing.T.
type stage struct{ ctx context.Context }

type failure struct{ error }

func (s stage) Helper()                           {}
func (s stage) Cleanup(func())                    {} // the whole cluster is thrown away
func (s stage) Context() context.Context          { return s.ctx }
func (s stage) Fatalf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func (s stage) play(story func(scenario.T)) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	story(s)
	return nil
}
