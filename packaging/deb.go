package main

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"regexp"
	"strings"
)

const control = `Package: errand
Version: %s
Architecture: %s
Maintainer: The errand maintainers <maintainers@errand.invalid>
Installed-Size: %d
Recommends: bubblewrap, ca-certificates, git
Suggests: chromium
Section: utils
Priority: optional
Homepage: https://github.com/errand-run/errand
Description: run work in the background, and hear when it ends
 errand runs commands and agents in the background, keeps one true record
 of them through any crash, and tells you when they end.
`

// deb packs files that are named from a prefix. It starts no service, since a gateway
// belongs to a user.
func (r release) deb(arch string, files []file) (file, error) {
	files = under("usr", files)
	var sums []byte
	size := 0
	for i := range files {
		f := &files[i]
		f.path = strings.Replace(f.path, "zsh/site-functions", "zsh/vendor-completions", 1)
		if strings.HasPrefix(f.path, "usr/share/man/") {
			f.path, f.data = f.path+".gz", gzipped(f.data)
		}
		sums, size = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.path), size+len(f.data)
	}
	version := debianVersion(r.version)
	about, aboutErr := tarball(under(".",
		[]file{{"control", fmt.Appendf(nil, control, version, arch, size/1024)}, {"md5sums", sums}}), r.date)
	content, err := tarball(under(".", files), r.date)

	ar := []byte("!<arch>\n")
	for _, member := range []file{
		{"debian-binary", []byte("2.0\n")}, {"control.tar.gz", about}, {"data.tar.gz", content},
	} {
		ar = fmt.Appendf(ar, "%-16s%-12d%-6d%-6d%-8d%-10d`\n", member.path, r.date.Unix(), 0, 0, 100644,
			len(member.data))
		ar = append(ar, member.data...)
		if len(ar)%2 == 1 {
			ar = append(ar, '\n')
		}
	}
	return file{fmt.Sprintf("errand_%s_%s.deb", version, arch), ar}, cmp.Or(aboutErr, err)
}

// debianVersion rewrites what git describe says, so that dpkg sorts a candidate before
// its release and a later commit after it.
func debianVersion(version string) string {
	dots := strings.NewReplacer("-", ".").Replace
	parts := regexp.MustCompile(`^v?(\d+(?:\.\d+)+)(-.+?)??(-\d+-g[0-9a-f]+(?:-dirty)?|-dirty)?$`).FindStringSubmatch(
		version)
	if parts == nil {
		return "0.0.0+" + dots(version)
	}
	release := parts[1]
	candidate := strings.Replace(parts[2], "-", "~", 1)
	since := strings.Replace(parts[3], "-", "+", 1)
	return dots(release + candidate + since)
}
