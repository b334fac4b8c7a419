package access_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// certify writes a self-signed certificate for a name and an address into the state root.
func certify(t *testing.T, r *rig.Rig, address net.IP) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter:    time.Now().Add(time.Hour),
		DNSNames:    []string{"desk.example"},
		IPAddresses: []net.IP{address},
	}
	for name, block := range map[string]*pem.Block{
		"cert.pem": {
			Type:  "CERTIFICATE",
			Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)),
		},
		"key.pem": {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		if err := os.WriteFile(filepath.Join(r.Root, name), pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.Config("[gateway]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'")
}

func TestAnAddressThatOthersCanReachNeedsTLSOrAProxy(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "ERRAND_LISTEN=0.0.0.0:0")
	rig.Has(t, r.Try("gateway", "start").Stderr, "set tls_cert and tls_key")
	r.Config("[gateway]\ntls_cert = 'absent.pem'")
	rig.Has(t, r.Try("gateway", "start").Stderr, "absent.pem")
	r.Config("[gateway]\nbehind_proxy = true")
	rig.Has(t, r.Endpoint().URL, "http://")
	r.Run("gateway", "stop")

	// Commands on the gateway's machine need no name in the certificate.
	certify(t, r, net.IPv4(192, 0, 2, 1))
	rig.Has(t, r.Run("run", "--wait", "--", "echo", "hello"), "hello")
	rig.Has(t, r.Run("doctor"), "running at https://")
}

func TestAnotherMachineChecksTheCertificate(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	certify(t, r, net.IPv4(127, 0, 0, 1))
	far := rig.New(t)
	far.Env = append(far.Env, "ERRAND_URL="+r.Endpoint().URL, "ERRAND_TOKEN="+r.Start("token", "create"))
	rig.Has(t, far.Try("tasks", "list").Stderr, "certificate")
	far.Env = append(far.Env, "SSL_CERT_FILE="+filepath.Join(r.Root, "cert.pem"))
	rig.Has(t, far.Run("tasks", "list"), "No tasks")
	rig.Has(t, far.Try("run", "--", "true").Stderr, "lacks the scope admin")
}
