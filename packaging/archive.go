package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"path"
	"time"
)

type file struct {
	path string
	data []byte
}

// under returns the files as they would be named inside a directory.
func under(dir string, files []file) (moved []file) {
	for _, f := range files {
		moved = append(moved, file{dir + "/" + f.path, f.data})
	}
	return moved
}

// tarball packs files, each after the directories that lead to it, as dpkg needs.
func tarball(files []file, date time.Time) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	var err error
	add := func(kind byte, name string, mode int64, data []byte) {
		headerErr := archive.WriteHeader(&tar.Header{
			Typeflag: kind, Name: name, Mode: mode, Size: int64(len(data)), ModTime: date, Uname: "root", Gname: "root",
			Format: tar.FormatGNU,
		})
		_, dataErr := archive.Write(data)
		err = errors.Join(err, headerErr, dataErr)
	}
	made := map[string]bool{}
	for _, f := range files {
		for i, c := range f.path {
			dir := f.path[:i+1]
			if c == '/' && !made[dir] {
				made[dir] = true
				add(tar.TypeDir, dir, 0o755, nil)
			}
		}
		mode := int64(0o644)
		if path.Base(path.Dir(f.path)) == "bin" {
			mode = 0o755
		}
		add(tar.TypeReg, f.path, mode, f.data)
	}
	err = errors.Join(err, archive.Close())
	return gzipped(packed.Bytes()), err
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // A buffer cannot fail.
	_ = w.Close()
	return out.Bytes()
}
