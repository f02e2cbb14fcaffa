// Package faults_test follows kernel lines to verdicts and holds.
package faults_test

import (
	"context"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// emitter may write fault Events, as Flyte's own daemon would.
const emitter = "system:serviceaccount:flyte:gpu-health"

func TestMain(m *testing.M) {
	scenario.Main(m, func(ctx context.Context, w *scenario.World) error {
		return w.Install(ctx, scenario.Unbudgeted, "eventEmitters: ["+emitter+"]")
	})
}
