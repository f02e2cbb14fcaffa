package cli

import (
	"io/fs"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpuwarden/gpuwarden/charts"
)

func newCRDs(streams genericiooptions.IOStreams) *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print the CustomResourceDefinitions",
		Example: "  gpuwarden crds | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return fs.WalkDir(charts.CRDs, ".", func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				crd, err := charts.CRDs.ReadFile(path)
				if err == nil {
					_, err = streams.Out.Write(crd)
				}
				return err
			})
		},
	}
}
