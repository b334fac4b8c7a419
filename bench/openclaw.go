package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
)

// openClawConfig keeps OpenClaw from looking for updates, models, plugins and neighbours, all of
// which would only cost it time and memory. It takes the model's URL and name.
const openClawConfig = `{
"update": {"checkOnStart": false}, "telemetry": {"enabled": false},
"discovery": {"mdns": {"mode": "off"}}, "plugins": {"enabled": false},
"gateway": {"mode": "local", "bind": "loopback"},
"models": {"catalogRefresh": {"enabled": false}, "providers": {"fake": {"baseUrl": %[1]q,
"apiKey": "none", "api": "openai-completions",
	"models": [{"id": %[2]q, "name": %[2]q, "contextWindow": 200000, "maxTokens": 8192}]}}},
"agents": {"defaults": {"model": {"primary": "fake/%[2]s"}, "maxConcurrent": 8,
"skipBootstrap": true, "heartbeat": {"every": "0m"}}}
}`

// openClawIn returns OpenClaw on the state root dir, with the model at modelURL.
func openClawIn(dir, modelURL string) (program, error) {
	node, script := os.Getenv("ERRAND_TEST_NODE"), os.Getenv("ERRAND_TEST_OPENCLAW")
	if node == "" || script == "" {
		return program{},
			errors.New("ERRAND_TEST_NODE and ERRAND_TEST_OPENCLAW must name Node 24 and openclaw.mjs, " +
				"as make bench has them; or give -alone")
	}
	// Node keeps its compiled code here, and so starts faster from the second time on.
	temp := filepath.Join(*cache, "node")
	err := errors.Join(os.MkdirAll(temp, 0o700), os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "openclaw.json"), fmt.Appendf(nil, openClawConfig, modelURL, fakemodel.Model),
			0o600))
	return program{path: node, first: []string{script}, env: []string{
		"PATH=" + filepath.Dir(node) + ":/usr/bin:/bin", "HOME=" + dir, "TMPDIR=" + temp, "OPENCLAW_STATE_DIR=" + dir,
		"CI=1", "DO_NOT_TRACK=1", "OPENCLAW_NO_AUTO_UPDATE=1", "OPENCLAW_DISABLE_BONJOUR=1", "NO_COLOR=1",
	}}, err
}

// runOpenClaw starts OpenClaw's gateway on the state root dir.
func runOpenClaw(ctx context.Context, dir, modelURL string) (d daemon, err error) {
	p, err := openClawIn(dir, modelURL)
	if err != nil {
		return d, err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return d, err
	}
	_, port, _ := net.SplitHostPort(address)
	cmd, token := p.command(ctx, "gateway", "run", "--port", port), rand.Text()
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "OPENCLAW_GATEWAY_TOKEN="+token)
	d, err = startDaemon(ctx, cmd, address, "/readyz")
	d.token = token
	return d, err
}
