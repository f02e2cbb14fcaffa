// Package crash_test drives the certification monitor one pass at a time, against
// a real API server on which gpuwarden does not run, and cuts its passes short.
package crash_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, func(_ context.Context, w *scenario.World) error {
		return errors.Join(w.InstallCRDs(cluster.Root("charts", "gpuwarden", "crds")), w.InstallCertifications())
	})
}
