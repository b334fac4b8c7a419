package ui_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// proxyHost is the one name that the tests' Chromium resolves, to this machine.
const proxyHost = "errand.test"

const nginxConfig = `daemon off;
pid nginx.pid;
events {}
http {
	access_log access.log;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s ssl;
		ssl_certificate tls.pem;
		ssl_certificate_key tls.pem;
		location /ui { %s }
	}
}`

// selfSigned returns a certificate and its key, as PEM.
func selfSigned() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{DNSNames: []string{proxyHost}, NotAfter: time.Now().Add(time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), errors.Join(certificateErr, keyErr)
}

// startNginx puts nginx before the gateway, with the directives that the manual gives. It returns its address.
func (w world) startNginx() string {
	w.t.Helper()
	program := need.Program(w.t, "nginx")
	manual, manualErr := os.ReadFile("../../docs/ui.md")
	keyPair, keyErr := selfSigned()
	listener, listenErr := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err := errors.Join(manualErr, keyErr, listenErr); err != nil {
		w.t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	directives := strings.Join(regexp.MustCompile(`proxy_\w+ [^;\n]+;`).FindAllString(string(manual), -1), " ")
	const documented = "http://127.0.0.1:7717"
	if !strings.Contains(directives, documented) {
		w.t.Fatalf("docs/ui.md has no proxy_pass to %s, but %q", documented, directives)
	}
	w.write("tls.pem", keyPair)
	w.write("nginx.conf",
		fmt.Sprintf(nginxConfig, listener.Addr(), strings.ReplaceAll(directives, documented, w.Endpoint().URL)))

	// nginx inherits the socket, so no other test can take the port, and a request waits until nginx is ready.
	socket, err := listener.File()
	if err != nil {
		w.t.Fatal(err)
	}
	defer socket.Close()
	nginx := exec.CommandContext(w.t.Context(), program, "-p", w.Dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Env, nginx.ExtraFiles, nginx.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, w.t.Output()
	nginx.Cancel = func() error { return nginx.Process.Signal(syscall.SIGTERM) } // Which also ends its worker.
	if err := nginx.Start(); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = nginx.Wait() }) // The test's context has ended it.
	return fmt.Sprintf("https://%s:%d", proxyHost, listener.Addr().(*net.TCPAddr).Port)
}

func TestSignInAndLiveUpdatesBehindNginxWithTLS(t *testing.T) {
	t.Parallel()
	w := installed(t)
	proxy, direct := w.startNginx(), w.signIn()
	w.tab = newTab(t, phone)
	w.base = proxy
	if _, err := chromedp.Call(w.ctx, security.SetIgnoreCertificateErrors,
		security.SetIgnoreCertificateErrorsParams{Ignore: true}); err != nil {
		t.Fatal(err)
	}
	w.tolerate("401")
	w.do(chromedp.Navigate(proxy + "/ui/tasks?q=private"))
	w.sees("h1", "Sign in")
	w.do(chromedp.Navigate(w.Start("ui", "--print", "--url", proxy)))
	w.at(proxy + "/ui/tasks?q=private")

	id := w.gated("private", "echo further; sleep 600")
	w.sees(row(id), "private")
	w.open("/ui/tasks/" + id)
	w.markPage()
	w.touch("private")
	w.sees("#log", "further")
	rig.Same(t, "the download", eval[string](w.tab, `fetch(download.href).then(r => r.text())`), "further\n")
	w.press("#cancel", "")
	w.sees("#head .status", "Cancelled")
	rig.Same(t, "all that came with no reload", w.stillMarked(), true)

	key := eval[string](w.tab, "localStorage.signInKey")
	rig.Same(t, "another browser signs all out", direct.send(http.MethodPost, "/ui/signout/everywhere").status, 200)
	w.seesOnlySignIn()
	requests, err := os.ReadFile(filepath.Join(w.Dir, "access.log"))
	if err != nil {
		t.Fatal(err)
	}
	rig.Has(t, string(requests), "POST /ui/tasks/"+id+"/cancel")
	rig.Lacks(t, string(requests), key)
}
