package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeImage writes an OCI layout as a tar file. It holds one index, tagged with
// the version, of an image for each build.
func writeImage(w io.Writer, version string, builds []build, legal []entry) error {
	var index v1.ImageIndex = empty.Index
	for _, b := range builds {
		image, err := imageOf(version, b, legal)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: b.os, Architecture: b.arch}},
		})
	}
	dir, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: index, Descriptor: v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": version}},
	})); err != nil {
		return err
	}
	var entries []entry
	files := os.DirFS(dir)
	if err := fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case d.IsDir():
			entries = append(entries, entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}})
		default:
			var data []byte
			data, err = fs.ReadFile(files, name)
			entries = append(entries, file(name, 0o644, data))
		}
		return err
	}); err != nil {
		return err
	}
	return writeTar(w, entries)
}

// imageOf needs no base: the binary is static, and a pod is given the API
// server's certificate.
func imageOf(version string, b build, legal []entry) (v1.Image, error) {
	// Packed here, since the library would pack it again for each digest.
	var content bytes.Buffer
	packed := gzip.NewWriter(&content)
	if err := errors.Join(writeTar(packed, append([]entry{file("gpuwarden", 0o755, b.binary)}, legal...)), packed.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Bytes())), nil
	}, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: b.os, Architecture: b.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/gpuwarden"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "gpuwarden",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
