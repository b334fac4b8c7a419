package client_test

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/door/cli"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/shim"
)

// This binary is also the examples' gateway and its shims, which spares a build.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) < 2:
	case os.Args[1] == shim.Subcommand:
		os.Exit(shim.Main())
	case os.Args[1] == "gateway":
		app := cli.App{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		os.Exit(app.Run(context.Background(), os.Args[1:]))
	}
	check(os.Setenv(gateway.EnvListen, "127.0.0.1:0"))
	os.Exit(m.Run())
}

// startGateway runs a real gateway, with a state root of its own, for an example.
func startGateway() (url, token string, stop func()) {
	dir, err := os.MkdirTemp("", "errand-example")
	check(err)
	check(os.Setenv(home.EnvStateDir, dir))
	root := home.Root(dir)
	g, _, err := gateway.Ensure(context.Background(), root)
	check(err)
	token, err = root.Token()
	check(err)
	return g.URL, token, func() {
		_, err := gateway.Stop(context.Background(), root)
		check(err)
		_ = os.RemoveAll(dir) // A shim may still be on its way out.
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
