package sandbox

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/util/proc"
)

// EnvInside is set to 1 in a sandbox.
const EnvInside = "ERRAND_SANDBOX"

// ProxyPort is the proxy's on the sandbox's loopback. It is above the ports that servers
// usually take, and above those that Linux hands out.
const ProxyPort = 61080

// The variables that every sandbox keeps. None of them holds a secret.
var (
	basicVariables = []string{
		"PATH", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "CI", "NO_COLOR",
		"LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
		"GOFLAGS", "GOTOOLCHAIN", "CGO_ENABLED", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION",
	}
	// toolchainRootVariables and certificateVariables name paths, which the sandbox can read too.
	toolchainRootVariables = []string{"GOROOT", "JAVA_HOME", "RUSTUP_HOME", "PYENV_ROOT"}
	certificateVariables   = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"}
)

// goProxyHost serves Go's modules.
const goProxyHost = "proxy.golang.org"

// environment returns the work's variables inside the sandbox.
func (p Policy) environment(outside []string, v *view) []string {
	kept := slices.Concat(basicVariables, toolchainRootVariables, certificateVariables, p.Keep, p.Agent.Keep)
	env := proc.Override(p.Agent.Set, proc.Select(outside, kept))

	proxy := "http://127.0.0.1:" + strconv.Itoa(ProxyPort)
	set := []string{"HOME=" + v.home, "PWD=" + v.dir, "TMPDIR=/tmp", EnvInside + "=1", "NODE_USE_ENV_PROXY=1"}
	for name, value := range map[string]string{
		"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1",
	} {
		set = append(set, name+"="+value, strings.ToUpper(name)+"="+value)
	}
	if v.goModules != "" && !slices.Contains(p.Hosts, goProxyHost) {
		// Go's own cache is private and empty, so it is filled from the modules that the user has.
		// With the real service allowed they are left out, as they would hide newer versions.
		upstream := cmp.Or(proc.Getenv(env, "GOPROXY"), "https://"+goProxyHost+",direct")
		set = append(set, "GOPROXY=file://"+v.goModules+","+upstream)
	}
	slices.Sort(set)
	return proc.Override(env, set)
}
