package scenario

import (
	"errors"
	"os"
	"testing"

	"github.com/gpuwarden/gpuwarden/test/cluster"
)

// Under the race detector, this fails if starting a world writes a global that another reads.
func TestAWorldCanStartBesideAnother(t *testing.T) {
	if os.Getenv(cluster.EnvControlPlane) == "" {
		t.Skip("needs the local cluster; run 'make test'")
	}
	first, firstErr := Start(t.Context())
	second, secondErr := Start(t.Context())
	if err := errors.Join(firstErr, secondErr, first.Stop(false), second.Stop(false)); err != nil {
		t.Error(err)
	}
}
