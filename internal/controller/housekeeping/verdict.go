package housekeeping

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/controller/env"
)

const keepVerdicts = 14 * 24 * time.Hour

type verdicts struct{ env.Env }

func (r verdicts) Reconcile(ctx context.Context, verdict *v1alpha1.Verdict) (reconcile.Result, error) {
	if wait := verdict.CreationTimestamp.Add(keepVerdicts).Sub(r.Clock.Now()); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(r.Live.Delete(ctx, verdict, client.Preconditions{UID: &verdict.UID}))
}
