package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/proc"
)

// checkConfig returns the settings, or the defaults if the file is broken.
func (e *exam) checkConfig() (settings *config.Config, valid bool) {
	settings, err := config.Load(e.root.Config(), e.root.EnvFile())
	if err != nil {
		e.add(Error, "config", err.Error(),
			"Mend the file. Until then a running gateway keeps its settings, and no new one starts")
		return config.Default(), false
	}
	if _, err := os.Stat(e.root.Config()); err != nil {
		e.add(Good, "config", "there is no "+e.root.Config()+", so the defaults apply", "")
	} else {
		e.add(Good, "config", e.root.Config()+" is valid", "")
	}
	e.checkModels(settings)
	if _, err := gateway.WebhookSecret(settings, ""); err != nil {
		e.add(Error, "config", err.Error(), "Webhooks wait until that is mended")
	}
	argv := settings.Notify.Command
	if len(argv) > 0 {
		if _, err := proc.Locate(argv[0], "/", os.Environ()); err != nil {
			e.add(Error, "config", "the [notify] command: "+err.Error(),
				"Install it, or correct the command in errand.toml")
		}
	}
	return settings, true
}

// checkModels calls no service: errand channels status and errand agent do.
func (e *exam) checkModels(settings *config.Config) {
	getenv, missing := os.Getenv, "which is not set here"
	status, _ := gateway.Status(e.root) // checkGateway reports an error.
	running, found := proc.Find(status.PID)
	if status.Running && found {
		getenv, missing = running.Getenv, "which the running gateway does not have"
	}
	needs := func(variable, user string) {
		if variable != "" && settings.GetenvOr(variable, getenv) == "" {
			e.add(Warn, "config", user+" needs "+variable+", "+missing, "Set it in "+e.root.EnvFile())
		}
	}
	for _, id := range settings.AgentIDs() {
		a, _ := settings.Agent(id)
		for _, ref := range a.Models() {
			if p, _, err := settings.Model(ref); err == nil {
				needs(p.APIKeyEnv, "the model "+ref)
			} else if ref != "" {
				e.add(Error, "config", err.Error(), "Correct it under [agents."+id+"]")
			}
		}
	}
	for _, a := range settings.Accounts() {
		needs(a.TokenEnv, "["+a.Section()+"]")
	}
}

func (e *exam) checkPermissions(settings *config.Config) {
	const others, othersWrite = 0o077, 0o022
	configMode, configChmod := fs.FileMode(othersWrite), "go-w"
	if settings.HasPassword() {
		configMode, configChmod = others, "600"
	}
	sound := true
	for _, file := range []struct {
		path      string
		forbidden fs.FileMode
		chmod     string
	}{
		{string(e.root), othersWrite, "go-w"}, {e.root.Config(), configMode, configChmod},
		{filepath.Dir(e.root.Ledger()), others, "700"}, {e.root.Runs(), others, "700"},
		{e.root.TokenFile(), others, "600"}, {e.root.WebhookSecretFile(), others, "600"},
		{e.root.EnvFile(), others, "600"},
		{e.root.NodeFile(), others, "600"},
	} {
		info, err := os.Stat(file.path)
		switch {
		case err != nil:
			continue
		case info.Mode().Perm()&file.forbidden != 0:
			e.add(Warn, "permissions",
				fmt.Sprintf("%s is open to other users (mode %o)", file.path, info.Mode().Perm()),
				"chmod "+file.chmod+" "+describe.Quote(file.path))
		case info.IsDir() && unix.Access(file.path, unix.R_OK|unix.W_OK|unix.X_OK) != nil,
			unix.Access(file.path, unix.R_OK) != nil:
			e.add(Error, "permissions", file.path+" is closed to you; errand may have been run with sudo",
				`sudo chown -R "$USER" `+describe.Quote(string(e.root)))
		default:
			continue
		}
		sound = false
	}
	if sound {
		e.add(Good, "permissions", "the token, the ledger and the logs are yours alone", "")
	}
}

func (e *exam) checkSpace() {
	const enough = 256 << 20
	var disk unix.Statfs_t
	if unix.Statfs(string(e.root), &disk) != nil {
		return
	}
	free := disk.Bavail * uint64(disk.Bsize)
	detail := humanize.IBytes(free) + " is free"
	if free < enough {
		e.add(Warn, "disk", "only "+detail,
			"Free some space; errand tasks maintenance --apply deletes what is past retention")
	} else {
		e.add(Good, "disk", detail, "")
	}
}

func (e *exam) checkGateway(ctx context.Context) {
	const restart = "errand gateway restart"
	if e.Elsewhere {
		e.add(Note, "gateway",
			"ERRAND_URL sends other commands to that gateway; doctor checks, and imports into, "+string(e.root), "")
	}
	g, err := gateway.Status(e.root)
	if err != nil {
		e.add(Error, "gateway", err.Error(), "")
		return
	}
	if !g.Running {
		e.add(Good, "gateway", "not running; the first command that needs it starts it", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	token, err := e.root.Token()
	if err == nil {
		_, err = client.New(g.URL, token, gateway.Trusting(e.root)).Gateway(ctx)
	}
	switch {
	case err != nil:
		e.add(Error, "gateway", fmt.Sprintf("pid %d does not answer at %s: %v", g.PID, g.URL, err), restart)
	case g.Version != e.Version:
		e.add(Warn, "gateway", fmt.Sprintf("it is version %s, and this command is %s", g.Version, e.Version), restart)
	default:
		e.add(Good, "gateway", fmt.Sprintf("running at %s (pid %d)", g.URL, g.PID), "")
	}
}
