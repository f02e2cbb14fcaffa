package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
)

// completer is what kubectl runs to complete a plugin's arguments.
const completer = `#!/bin/sh
exec kubectl-gpuwarden __complete "$@"
`

// entry has no owner and no time, so the same binaries give the same archive.
type entry struct {
	header tar.Header
	data   []byte
}

func file(name string, mode int64, data []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(data))}, data}
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		if err := archive.WriteHeader(&e.header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeArchive(w io.Writer, b build, legal []entry) error {
	packed := gzip.NewWriter(w)
	return errors.Join(writeTar(packed, append([]entry{
		file("gpuwarden", 0o755, b.binary),
		{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "kubectl-gpuwarden", Linkname: "gpuwarden", Mode: 0o755}},
		file("kubectl_complete-gpuwarden", 0o755, []byte(completer)),
	}, legal...)), packed.Close())
}
