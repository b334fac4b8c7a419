package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/door/server"
)

// EnvListen overrides the configured address.
const EnvListen = "ERRAND_LISTEN"

// entrance is the gateway's one listener.
type entrance struct {
	net.Listener
	url string
	// certificate is the SHA-256 of the one that it serves, or empty.
	certificate string
}

func listen(ctx context.Context, root home.Root, settings config.Gateway) (e entrance, err error) {
	secure, err := tlsConfig(root, settings)
	if err != nil {
		return e, err
	}
	chosen := cmp.Or(strings.TrimSpace(os.Getenv(EnvListen)), settings.Listen)
	advise := func(err error) error {
		return fmt.Errorf("%w; set %s or gateway.listen to an address such as %s", err, EnvListen, config.DefaultListen)
	}
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(chosen, config.DefaultListen))
	if err != nil {
		return e, advise(err)
	}
	if !address.IP.IsLoopback() && secure == nil && !settings.BehindProxy {
		return e, fmt.Errorf("other machines can reach the address %s, and without TLS they could read the token; "+
			"set tls_cert and tls_key under [gateway], or behind_proxy = true if a proxy or a private network "+
			"encrypts the traffic", chosen)
	}
	var lc net.ListenConfig
	listener, err := lc.Listen(ctx, "tcp", address.String())
	taken := errors.Is(err, syscall.EADDRINUSE)
	switch {
	case taken && chosen == "":
		listener, err = lc.Listen(ctx, "tcp", "127.0.0.1:0")
	case taken:
		return e, fmt.Errorf("the address %s is already in use; stop the program that has it, "+
			"or choose another with %s or gateway.listen", chosen, EnvListen)
	}
	if err != nil {
		return e, advise(err)
	}

	near := *listener.Addr().(*net.TCPAddr)
	if near.IP.IsUnspecified() {
		near.IP = net.IPv4(127, 0, 0, 1)
	}
	listener = server.LimitAnonymous(server.WithWriteTimeout(listener, server.ClientTimeout), server.MaxAnonymous())
	e = entrance{Listener: listener, url: "http://" + near.String()}
	if secure != nil {
		e = entrance{
			tls.NewListener(e.Listener, secure), "https://" + near.String(),
			fingerprint(secure.Certificates[0].Certificate[0]),
		}
	}
	return e, nil
}

// tlsConfig returns nil if the config names no certificate.
func tlsConfig(root home.Root, settings config.Gateway) (*tls.Config, error) {
	if settings.TLSCert == "" && settings.TLSKey == "" {
		return nil, nil
	}
	// A path that cannot be resolved fails to load.
	cert, _ := root.Resolve(settings.TLSCert)
	key, _ := root.Resolve(settings.TLSKey)
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf(
			"cannot serve TLS: %w; gateway.tls_cert and gateway.tls_key must both name PEM files that belong together",
			err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

func fingerprint(certificate []byte) string { return fmt.Sprintf("%x", sha256.Sum256(certificate)) }

// Trusting lets a client reach the state root's gateway over TLS. It goes by loopback,
// which the certificate need not name, so it trusts just the one that the gateway announced.
func Trusting(root home.Root) client.Option {
	return client.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			g, err := root.Gateway()
			if g == nil || g.Certificate != fingerprint(state.PeerCertificates[0].Raw) {
				return cmp.Or(err,
					errors.New("what answers there has another certificate than this state root's gateway"))
			}
			return nil
		},
	}}})
}
