package hosts

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"
)

// OpenTunnel has the machine's proxy, to which conn leads, connect to a host. It does without net/http,
// since a shim calls it.
func OpenTunnel(conn net.Conn, via *url.URL, hostPort string, timeout time.Duration) error {
	const maxAnswer = 64 << 10
	head := fmt.Sprintf("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n", hostPort)
	if via.User != nil {
		password, _ := via.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(via.User.Username() + ":" + password))
		head += "Proxy-Authorization: Basic " + login + "\r\n"
	}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	if _, err := io.WriteString(conn, head+"\r\n"); err != nil {
		return err
	}
	// One byte at a time, so that nothing of the tunnel is read with the answer.
	var answer []byte
	for next := make([]byte, 1); !bytes.HasSuffix(answer, []byte("\r\n\r\n")); answer = append(answer, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil || len(answer) > maxAnswer {
			return errors.New("the machine's proxy gave no answer")
		}
	}
	statusLine, _, _ := strings.Cut(string(answer), "\r\n")
	_, status, _ := strings.Cut(statusLine, " ")
	if !strings.HasPrefix(status, "200") {
		return fmt.Errorf("the machine's proxy answered %.80s", status)
	}
	return nil
}
