package gpufault_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/gpuwarden/gpuwarden/gpufault"
	pb "github.com/gpuwarden/gpuwarden/gpufault/gpufaultpb"
)

// Each group of digits is one field: number<<3|type, then the value.
func TestWireBytes(t *testing.T) {
	small := &gpufault.Fault{Code: 1, Name: "n"}
	const smallBytes = "09 0801 1001 1a016e 2002"
	failure := &gpufault.Failure{
		Kind: gpufault.System, Code: "c", Message: "m", Fault: small,
		ErrorURI: "u", Timestamp: time.Unix(5, 6), Worker: "w", Recoverable: true,
	}
	for name, tc := range map[string]struct {
		in   proto.Message
		want string
	}{
		"a parsed note, with index 0 encoded": {
			parse("[gpu-health] xid=74 gpu_index=0 node=n1").Proto(), "0801104a1a0c4e564c696e6b204572726f722003300042026e31",
		},
		"every field of GpuFault": {
			(&gpufault.Fault{
				Kind: gpufault.SXid, Code: 7, Name: "n", Severity: user, GPUUUID: "u", GPUIndex: new(3), PCI: "p", Node: "o", PID: 9, Process: "c",
			}).Proto(),
			"0802 1007 1a016e 2001 2a0175 3003 3a0170 42016f 4809 520163",
		},
		"negative numbers become 0 or unknown": {(&gpufault.Fault{Code: -1, Name: "n", GPUIndex: new(-1), PID: -1}).Proto(), "0801 1a016e 2002"},
		"invalid UTF-8 still marshals":         {(&gpufault.Failure{Message: "\xff"}).ErrorInfo(), "0a03efbfbd"},
		"every field of ExecutionError":        {failure.ExecutionError(), "0a0163 12016d 1a0175 2002 2a0408051006 320177 3801 42" + smallBytes},
		"a user's ExecutionError":              {(&gpufault.Failure{Kind: gpufault.User}).ExecutionError(), "2001"},
		"every field of ErrorInfo":             {failure.ErrorInfo(), "0a016d 1002 1a0163 22" + smallBytes},
		"a user's ErrorInfo":                   {(&gpufault.Failure{Kind: gpufault.User}).ErrorInfo(), "1001"},
		"ClusterEvent":                         {&pb.ClusterEvent{GpuFault: small.Proto()}, "3a" + smallBytes},
	} {
		t.Run(name, func(t *testing.T) {
			data, err := proto.Marshal(tc.in)
			if err != nil {
				t.Fatal(err)
			}
			same(t, "bytes", strings.ReplaceAll(tc.want, " ", ""), hex.EncodeToString(data))
		})
	}
}

func TestBareProtoFaultTakesTheCatalogue(t *testing.T) {
	want := &gpufault.Fault{Kind: gpufault.Xid, Code: 74, Name: "NVLink Error", Severity: critical}
	same(t, "unspecified enums", want, gpufault.FaultFromProto(&pb.GpuFault{Code: 74}))
	same(t, "unknown enums", want, gpufault.FaultFromProto(&pb.GpuFault{Code: 74, Kind: 9, Severity: 9}))
}

func TestNilConvertsToNil(t *testing.T) {
	var failure *gpufault.Failure
	for name, isNil := range map[string]bool{
		"ExecutionError": failure.ExecutionError() == nil, "FromExecutionError": gpufault.FromExecutionError(nil, true) == nil,
		"ErrorInfo": failure.ErrorInfo() == nil, "FromErrorInfo": gpufault.FromErrorInfo(nil, true) == nil,
	} {
		same(t, name+" gives nil", true, isNil)
	}
}

func TestVerdictSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		send := func(from, to proto.Message) {
			data, err := proto.Marshal(from)
			if err == nil {
				err = proto.Unmarshal(data, to)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		want := gpufault.Classify(anyFailure(t), rapid.SliceOfN(rapid.Custom(anyFault), 0, 2).Draw(t, "faults"))
		var execution pb.ExecutionError
		send(want.ExecutionError(), &execution)
		got := gpufault.FromExecutionError(&execution, want.Retryable)
		same(t, "through ExecutionError", &want, got)

		var info pb.ErrorInfo
		send(got.ErrorInfo(), &info)
		same(t, "and on through ErrorInfo",
			&gpufault.Failure{Kind: want.Kind, Code: want.Code, Retryable: want.Retryable, Message: want.Message, Fault: want.Fault},
			gpufault.FromErrorInfo(&info, want.Retryable))
	})
}

// FuzzProto checks that whatever is read from the wire can be sent on unchanged.
func FuzzProto(f *testing.F) {
	for _, seed := range []string{"", "0a016312016d1a017520022a04080510063201773801420b080110011a016e20023000", "0a016d10021a01632204080210ff"} {
		wire, err := hex.DecodeString(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		resend := func(m proto.Message) {
			if _, err := proto.Marshal(m); err != nil {
				t.Errorf("%v cannot be sent: %v", m, err)
			}
		}
		if m := new(pb.ExecutionError); proto.Unmarshal(wire, m) == nil {
			want := gpufault.FromExecutionError(m, true)
			resend(want.ExecutionError())
			same(t, "through ExecutionError", want, gpufault.FromExecutionError(want.ExecutionError(), true))
		}
		if m := new(pb.ErrorInfo); proto.Unmarshal(wire, m) == nil {
			want := gpufault.FromErrorInfo(m, true)
			resend(want.ErrorInfo())
			same(t, "through ErrorInfo", want, gpufault.FromErrorInfo(want.ErrorInfo(), true))
		}
	})
}
