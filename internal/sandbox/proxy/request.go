package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"net/url"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/util/hosts"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	maxHeadBytes = 64 << 10
	headTimeout  = time.Minute

	methodConnect = "CONNECT"
)

// request is the head of a request to a proxy: a CONNECT for a tunnel, or plain HTTP with a whole URL.
type request struct {
	client          net.Conn
	method, version string
	url             *url.URL
	target          hosts.Target
	header          textproto.MIMEHeader
	// early is what the client sent after the head, and was read with it.
	early []byte
}

func readRequest(client net.Conn) (*request, error) {
	_ = client.SetReadDeadline(time.Now().Add(headTimeout))
	defer func() { _ = client.SetReadDeadline(time.Time{}) }()
	r, err := parseRequest(client)
	if err != nil {
		return nil, err
	}
	r.client = client
	return r, nil
}

func parseRequest(from io.Reader) (*request, error) {
	buffered := bufio.NewReader(io.LimitReader(from, maxHeadBytes))
	head := textproto.NewReader(buffered)
	line, lineErr := head.ReadLine()
	header, headerErr := head.ReadMIMEHeader()
	fields := strings.Fields(line)
	if lineErr != nil || headerErr != nil || len(fields) != 3 {
		return nil, errors.New("errand's sandbox cannot read the request, or its head is over 64 KiB")
	}
	r := &request{method: fields[0], version: fields[2], header: header}
	r.early, _ = buffered.Peek(buffered.Buffered())

	var err error
	if r.method == methodConnect {
		r.url = &url.URL{Scheme: "https", Host: fields[1]}
		r.target, err = hosts.ParseTarget(fields[1])
		return r, err
	}
	r.url, err = url.Parse(fields[1])
	if err != nil || r.url.Scheme != "http" {
		return nil, errors.New("errand's sandbox takes CONNECT, or a whole http:// URL")
	}
	r.target, err = hosts.ParseTarget(hosts.OfURL(r.url))
	return r, err
}

// begin passes the head of the request on, to its host or to the proxy via.
func (r *request) begin(server net.Conn, via *url.URL) error {
	if r.method == methodConnect && via == nil {
		if _, err := io.WriteString(r.client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
			return err
		}
		_, err := server.Write(r.early)
		return err
	}
	if via == nil {
		_, err := server.Write(append(r.head(r.url.RequestURI()), r.early...))
		return err
	}
	// Plain HTTP goes through a tunnel too. Otherwise a second request on the same connection
	// could ask the machine's proxy for any host.
	if err := hosts.OpenTunnel(server, via, r.target.String(), headTimeout); err != nil {
		return err
	}
	return r.begin(server, nil)
}

// head returns the head of a plain HTTP request as its host is to get it.
func (r *request) head(path string) []byte {
	r.header.Del("Proxy-Connection")
	r.header.Del("Proxy-Authorization")
	r.header.Set("Host", r.url.Host)
	if r.header.Get("Upgrade") == "" {
		r.header.Set("Connection", "close") // The client's next request may be for another host.
	}
	var head bytes.Buffer
	fmt.Fprintf(&head, "%s %s %s\r\n", r.method, path, r.version)
	for name, values := range r.header {
		for _, value := range values {
			fmt.Fprintf(&head, "%s: %s\r\n", name, value)
		}
	}
	head.WriteString("\r\n")
	return head.Bytes()
}

// respond ends a request with a status and its reason. Most programs show only the status line of
// a refused tunnel, and only the body of a refused page, so both have the reason.
func respond(client net.Conn, status string) {
	status = plain.Line(status)
	_, reason, _ := strings.Cut(status, " ")
	fmt.Fprintf(client,
		"HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, len(reason)+1, reason)
}
