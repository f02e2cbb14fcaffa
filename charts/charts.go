// Package charts gives the binary the CRDs of its Helm chart.
package charts

import "embed"

// CRDs holds one YAML file for each custom resource, under gpuwarden/crds.
//
//go:embed gpuwarden/crds/*.yaml
var CRDs embed.FS
