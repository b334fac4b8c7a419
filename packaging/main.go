// Command packaging turns built binaries into a release: archives, Debian packages and
// their checksums. make dist builds the binaries and runs it.
package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// release is what all of its packages share.
type release struct {
	version string
	// date is stamped on every file, so that the same input gives the same bytes.
	date time.Time
	// share holds the files that go under a prefix's share directory.
	share []file
}

func main() {
	version := flag.String("version", "", "the release's version")
	epoch := flag.Int64("date", 0, "the release's date, in Unix time")
	bin := flag.String("bin", "", "the directory that holds each target's binary, as OS/ARCH/errand")
	out := flag.String("out", "dist", "the directory to write to")
	flag.Parse()
	if err := write(release{version: *version, date: time.Unix(*epoch, 0).UTC()}, *bin, *out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func write(r release, bin, out string, targets []string) (err error) {
	if !regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]{0,63}$`).MatchString(r.version) {
		return fmt.Errorf("%q is not a version; set VERSION to one such as v1.2.0", r.version)
	}
	if len(targets) == 0 {
		return errors.New("there is no target; set TARGETS to one or more, such as linux/amd64")
	}
	if r.share, err = sharedFiles(r); err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		binary, err := os.ReadFile(filepath.Join(bin, target, "errand"))
		if err != nil {
			return err
		}
		packages, err := r.packages(target, binary)
		if err != nil {
			return fmt.Errorf("pack %s: %w", target, err)
		}
		for _, p := range packages {
			if err := os.WriteFile(filepath.Join(out, p.path), p.data, 0o644); err != nil {
				return err
			}
			sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(p.data), p.path)
			fmt.Println(filepath.Join(out, p.path))
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func (r release) packages(target string, binary []byte) ([]file, error) {
	system, arch, _ := strings.Cut(target, "/")
	files := slices.Concat([]file{{"bin/errand", binary}}, under("share", r.share))
	name := fmt.Sprintf("errand_%s_%s_%s", strings.TrimPrefix(r.version, "v"), system, arch)
	archive, err := tarball(under(name, files), r.date)
	packages := []file{{name + ".tar.gz", archive}}
	if system != "linux" || arch != "amd64" && arch != "arm64" { // Debian has other names for the rest.
		return packages, err
	}
	deb, debErr := r.deb(arch, files)
	return append(packages, deb), cmp.Or(err, debErr)
}
