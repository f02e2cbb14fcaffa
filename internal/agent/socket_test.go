package agent

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/nvsentinel/datamodels"
)

func TestAdmit(t *testing.T) {
	type event = datamodels.HealthEvent
	good := func() *event { return &event{NodeName: "node", Agent: "monitor", CheckName: "GpuMemWatch"} }
	for name, tc := range map[string]struct {
		change func(*event)
		want   codes.Code
	}{
		"an event about this node is admitted": {func(*event) {}, codes.OK},
		"so is one that names no node":         {func(e *event) { e.NodeName = "" }, codes.OK},
		"and one with a long message":          {func(e *event) { e.Message = strings.Repeat("x", 1<<16) }, codes.OK},
		"another node's is denied":             {func(e *event) { e.NodeName = "other" }, codes.PermissionDenied},
		"Kubernetes' conditions are reserved":  {func(e *event) { e.CheckName = "Ready" }, codes.InvalidArgument},
		"so is the certification's":            {func(e *event) { e.CheckName = v1alpha1.CheckCertification }, codes.InvalidArgument},
		"a check needs a name":                 {func(e *event) { e.CheckName = "" }, codes.InvalidArgument},
		"a monitor cannot pose as gpuwarden":   {func(e *event) { e.Agent = v1alpha1.SourceKernel }, codes.InvalidArgument},
		"an identity is bounded":               {func(e *event) { e.ErrorCode = []string{strings.Repeat("x", maxIdentity+1)} }, codes.InvalidArgument},
		"a custom action must say which":       {func(e *event) { e.RecommendedAction = datamodels.RecommendedAction_CUSTOM }, codes.InvalidArgument},
	} {
		t.Run(name, func(t *testing.T) {
			last := good()
			tc.change(last)
			if err := admit("node", []*event{good(), last}); status.Code(err) != tc.want {
				t.Errorf("admit() = %v, want %s", err, tc.want)
			}
		})
	}
	for size, want := range map[int]codes.Code{maxBatch: codes.OK, maxBatch + 1: codes.InvalidArgument} {
		if err := admit("node", slices.Repeat([]*event{good()}, size)); status.Code(err) != want {
			t.Errorf("admit(%d events) = %v, want %s", size, err, want)
		}
	}
}
