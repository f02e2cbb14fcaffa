package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// version is set at link time. Without it, the module's version is used.
var version string

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersion(streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  gpuwarden version -o json", Args: cobra.NoArgs}
	output := addFormat(cmd, formatText, formatJSON)
	cmd.RunE = func(*cobra.Command, []string) error {
		info := versionInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
		if build, ok := debug.ReadBuildInfo(); ok {
			info.Version = cmp.Or(version, build.Main.Version)
		}
		return output.print(streams.Out, info)
	}
	return cmd
}

func (v versionInfo) Print(out io.Writer) error {
	_, err := fmt.Fprintf(out, "gpuwarden %s (%s, %s)\n", v.Version, v.Go, v.Platform)
	return err
}
