package agent

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationac "k8s.io/client-go/applyconfigurations/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/internal/kube"
)

// renewLease says that the node is watched, for as long as that is true.
func (a *agent) renewLease(ctx context.Context) {
	for backoff := retryBackoff(); ; {
		wait := kube.RenewEvery
		if a.state.ready() == nil {
			if err := a.renew(ctx); err == nil {
				backoff = retryBackoff()
			} else if ctx.Err() == nil {
				writeErrors.WithLabelValues("lease").Inc()
				log.Error(err, "Will renew the Lease later")
				wait = backoff.Step()
			}
		}
		if !a.pause(ctx, wait, a.state.renew) {
			return
		}
	}
}

func (a *agent) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Others judge the Lease by their own clocks.
	now := a.clock.Now().Add(-a.state.skew.Ahead())
	lease := coordinationac.Lease(a.Node, a.Namespace).
		WithLabels(map[string]string{kube.AgentLeaseLabel: "true"}).
		WithSpec(coordinationac.LeaseSpec().
			WithHolderIdentity(a.Node).
			WithLeaseDurationSeconds(int32(kube.Silence.Seconds())).
			WithRenewTime(metav1.NewMicroTime(now)))
	return a.client.Apply(ctx, lease, client.FieldOwner("gpuwarden-agent"), client.ForceOwnership)
}
