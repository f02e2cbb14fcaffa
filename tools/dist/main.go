// Command dist packs built binaries into release archives and a container
// image, and writes the checksums of everything in the output folder.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const checksumsFile = "checksums.txt"

// build is the binary for one platform.
type build struct {
	os, arch string
	binary   []byte
}

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the version, which is also the image's tag")
	binaries := flag.String("binaries", "", "the folder that holds OS/ARCH/gpuwarden for each platform")
	out := flag.String("out", "", "the folder to write to")
	flag.Parse()
	if *version == "" || *binaries == "" || *out == "" || flag.NArg() == 0 {
		log.Fatal("usage, from the root of the checkout: dist -version V -binaries DIR -out DIR OS/ARCH...")
	}
	if err := run(*version, *binaries, *out, flag.Args()); err != nil {
		log.Fatal("dist: ", err)
	}
}

func run(version, binaries, out string, platforms []string) error {
	license, licenseErr := os.ReadFile("LICENSE")
	notice, noticeErr := os.ReadFile("NOTICE")
	if err := errors.Join(licenseErr, noticeErr); err != nil {
		return fmt.Errorf("%w; run this from the root of the checkout", err)
	}
	legal := []entry{file("LICENSE", 0o644, license), file("NOTICE", 0o644, notice)}
	var linux []build
	for _, platform := range platforms {
		var b build
		var ok bool
		if b.os, b.arch, ok = strings.Cut(platform, "/"); !ok {
			return fmt.Errorf("%q is no platform; give one such as linux/amd64", platform)
		}
		var err error
		if b.binary, err = os.ReadFile(filepath.Join(binaries, platform, "gpuwarden")); err != nil {
			return err
		}
		if err := create(filepath.Join(out, fmt.Sprintf("gpuwarden_%s_%s_%s.tar.gz", version, b.os, b.arch)), func(w io.Writer) error {
			return writeArchive(w, b, legal)
		}); err != nil {
			return err
		}
		if b.os == "linux" {
			linux = append(linux, b)
		}
	}
	if len(linux) > 0 {
		if err := create(filepath.Join(out, fmt.Sprintf("gpuwarden_%s_image.tar", version)), func(w io.Writer) error {
			return writeImage(w, version, linux, legal)
		}); err != nil {
			return err
		}
	}
	return create(filepath.Join(out, checksumsFile), func(w io.Writer) error { return writeChecksums(w, os.DirFS(out)) })
}

func create(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := errors.Join(write(f), f.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// writeChecksums writes what sha256sum --check reads.
func writeChecksums(w io.Writer, dir fs.FS) error {
	return fs.WalkDir(dir, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || name == checksumsFile {
			return err
		}
		data, err := fs.ReadFile(dir, name)
		if err == nil {
			_, err = fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(data), name)
		}
		return err
	})
}
